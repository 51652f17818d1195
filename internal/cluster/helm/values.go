package helm

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

var (
	secretKey = regexp.MustCompile(
		`(?i)(password|passwd|passphrase|token|secret|credentials?|(api|access|secret|private|license|encryption)[-_]?key)$`)
	secretText = regexp.MustCompile(`PRIVATE KEY-----|://[^/\s:@]*:[^/\s@]+@`)
)

// usage says where a release's objects have each piece of text.
type usage struct {
	// inSecrets holds the values of Secrets, both decoded and in base64, and elsewhere all other text.
	inSecrets, elsewhere []string
	// references holds the names of objects and of their keys.
	references map[string]bool
}

// publicValues returns the user's values without the secret ones, and the paths of those.
func (r *Release) publicValues() (values map[string]any, leftOut []string, err error) {
	text := r.Manifest
	for _, hook := range r.Hooks {
		text += "\n---\n" + hook.Manifest
	}
	objects, err := manifest.Parse(r.String(), []byte(text))
	if err != nil {
		return nil, nil, err
	}
	u := &usage{references: map[string]bool{}}
	for _, o := range objects {
		u.addObject(o)
	}
	f := &valueFilter{usage: u, leftOut: []string{}}
	return f.filterMap(r.Values, r.Chart.Values, ""), f.leftOut, nil
}

func (u *usage) addObject(o manifest.Object) {
	if o.Kind() != "Secret" || o.Group() != "" {
		u.add("", o.Content)
		return
	}
	u.add("", o.Get("metadata"))
	for _, field := range []string{"data", "stringData"} {
		values, _ := o.Get(field).(map[string]any)
		for key, value := range values {
			text := fmt.Sprint(value)
			u.references[key] = true
			u.inSecrets = append(u.inSecrets, text)
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && field == "data" {
				u.inSecrets = append(u.inSecrets, string(decoded))
			}
		}
	}
}

func (u *usage) add(key string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			u.add(key, child)
		}
	case []any:
		for _, child := range value {
			u.add(key, child)
		}
	default:
		text := fmt.Sprint(value)
		u.elsewhere = append(u.elsewhere, text)
		if key == "secretName" || key == "name" || key == "key" {
			u.references[text] = true
		}
	}
}

// isSecret goes by a value's key, by its look, and by whether it reaches nothing but Secrets.
func (u *usage) isSecret(key string, value any) bool {
	text, isText := value.(string)
	if number, isNumber := value.(json.Number); isNumber {
		text = number.String()
	}
	if text == "" || text == "true" || text == "false" {
		return false
	}
	// One that names a Secret or a file is no secret itself, but a password may be "admin".
	isReference := u.references[text] && !strings.Contains(strings.ToLower(key), "pass") ||
		strings.HasPrefix(key, "existing") || strings.HasPrefix(text, "/") && slices.Contains(u.elsewhere, text)
	if secretKey.MatchString(key) && !isReference || secretText.MatchString(text) {
		return true
	}
	holds := func(s string) bool { return strings.Contains(s, strings.TrimSpace(text)) }
	// Short words of a configuration file in a Secret are settings; tokens and URLs are long.
	inSecret := slices.Contains(u.inSecrets, text) || isText && len(text) >= 16 && slices.ContainsFunc(u.inSecrets, holds)
	return inSecret && !slices.Contains(u.elsewhere, text) && (len(text) < 16 || !slices.ContainsFunc(u.elsewhere, holds))
}

type valueFilter struct {
	*usage
	leftOut []string
}

func (f *valueFilter) filterMap(values, defaults map[string]any, at string) map[string]any {
	kept := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		path := strings.TrimPrefix(at+"."+strings.ReplaceAll(key, ".", `\.`), ".")
		value, isPublic := f.filter(key, values[key], defaults[key], path)
		if isPublic {
			kept[key] = value
		} else if fallback, _ := defaults[key].(string); fallback != "" {
			kept[key] = "" // the chart's default would replace what the cluster has, and an empty value does not
		}
	}
	return kept
}

func (f *valueFilter) filter(key string, value, defaults any, path string) (_ any, isPublic bool) {
	switch value := value.(type) {
	case map[string]any:
		if name, isVariable := value["name"].(string); !isVariable || !f.isSecret(name, value["value"]) {
			below, _ := defaults.(map[string]any)
			return f.filterMap(value, below, path), true
		}
	case []any:
		kept := []any{}
		for i, item := range value {
			if item, isPublic := f.filter(key, item, nil, fmt.Sprintf("%s[%d]", path, i)); isPublic {
				kept = append(kept, item)
			}
		}
		return kept, true
	default:
		if !f.isSecret(key, value) {
			return value, true
		}
	}
	f.leftOut = append(f.leftOut, path)
	return nil, false
}
