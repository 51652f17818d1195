package catalog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"bundlectl.dev/internal/base/document"
)

const maxCredentialsBytes = 1 << 20

// LoadCredentials sets the token, or the user and password, from a file. With no
// file, they come from BUNDLECTL_CREDENTIALS, if that is set.
func (o *Options) LoadCredentials(file string) error {
	secret := strings.TrimSpace(os.Getenv("BUNDLECTL_CREDENTIALS"))
	if file != "" {
		data, err := document.ReadText(file, maxCredentialsBytes)
		if err != nil {
			return err
		}
		secret = strings.TrimSpace(string(data))
		if secret == "" || strings.Contains(secret, "\n") {
			return fmt.Errorf("%s must hold one line: a token, or USER:PASSWORD", file)
		}
	}
	if user, password, basic := strings.Cut(secret, ":"); basic {
		o.Username, o.Password = user, password
	} else {
		o.Token = secret
	}
	return nil
}

// TrustedKeys returns named, or if that is empty what BUNDLECTL_TRUST holds: PEM
// text, or a list of paths.
func TrustedKeys(named []string) []string {
	switch env := os.Getenv("BUNDLECTL_TRUST"); {
	case len(named) > 0:
		return named
	case strings.Contains(env, "-----BEGIN"):
		return []string{env}
	default:
		return filepath.SplitList(env)
	}
}
