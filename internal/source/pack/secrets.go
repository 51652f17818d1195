package pack

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// ErrPrivateSecret marks a Secret or ConfigMap that looks private, which everyone who can read the catalog would see.
var ErrPrivateSecret = errors.New("would be published")

var (
	// privateName matches the end of a key's name, in lower case and without punctuation.
	privateName = regexp.MustCompile(`(passwords?|passwd|passphrase|tokens?|secret|credentials?|` +
		`docker(configjson|cfg)|(api|access|secret|private|encryption|signing|master|license|auth|account)key)\d*$`)
	// privateWord matches short names only as whole words: db-pass, but not bypass.
	privateWord = regexp.MustCompile(`(?i)(^|[-_.])(pass|pwd|auth|key)$`)
	extension   = regexp.MustCompile(`(?i)\.(txt|json|ya?ml|pem|env)$`)
	punctuation = strings.NewReplacer("-", "", "_", "", ".", "")
	// pemKey wants a key's body too, since a script or a comment may name the first line alone.
	pemKey = regexp.MustCompile(`PRIVATE KEY( BLOCK)?-----(\s|\\+[rn]|[\w-]+: [^\n\\]*)*[A-Za-z0-9+/]{32}`)
)

// CheckSecrets refuses the Secrets and ConfigMaps that hold a private key, and the Secrets with
// a value under a key such as password, unless public names them as NAME or NAMESPACE/NAME.
func CheckSecrets(objects []manifest.Object, public []string) error {
	var found, names []string
	for _, o := range objects {
		if o.Group() != "" || (o.Kind() != "Secret" && o.Kind() != "ConfigMap") ||
			slices.Contains(public, o.Name()) || slices.Contains(public, o.Namespace()+"/"+o.Name()) {
			continue
		}
		content := privateContent
		if o.Kind() == "ConfigMap" {
			content = privateKeyIn
		}
		if what := content(o); what != "" {
			found = append(found, fmt.Sprintf("%s: %s holds %s", o.Position(), o, what))
			names = append(names, o.Name())
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("%s, which %w to all who can read the catalog. Have it made in each cluster: declare it under "+
		"secrets in %s, let the chart generate it, or leave it to cert-manager or External Secrets. "+
		"If it is not private, add \"publicSecrets: [%s]\"",
		strings.Join(distinct(found), ";\n"), ErrPrivateSecret, SpecFile, strings.Join(distinct(names), ", "))
}

func privateKeyIn(configMap manifest.Object) string {
	for _, section := range []string{"data", "binaryData"} {
		values, _ := configMap.Get(section).(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			value, _ := values[key].(string)
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
				value = string(decoded)
			}
			if pemKey.MatchString(value) {
				return "a private key under " + key
			}
		}
	}
	return ""
}

func privateContent(secret manifest.Object) string {
	for _, section := range []string{"data", "stringData"} {
		values, _ := secret.Get(section).(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if values[key] == nil {
				continue
			}
			value := fmt.Sprint(values[key])
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && section == "data" {
				value = string(decoded)
			}
			name := extension.ReplaceAllString(key, "")
			switch value = strings.TrimSpace(value); {
			case strings.Contains(value, "PRIVATE KEY-----"), strings.Contains(value, "PRIVATE KEY BLOCK-----"):
				return "a private key under " + key
			case value == "" || value == "{}":
			case strings.HasPrefix(value, "-----BEGIN "): // a certificate, or a public key
			case privateName.MatchString(strings.ToLower(punctuation.Replace(name))),
				privateWord.MatchString(name) && !strings.Contains(strings.ToLower(name), "pub"):
				return "a value under " + key
			}
		}
	}
	return ""
}
