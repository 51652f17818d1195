package server

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"bundlectl.dev/internal/base/document"
)

// credentials holds the hashes of tokens and of "user:password" pairs. Looking
// up a hash takes a time that says nothing about the secret behind it.
type credentials map[[sha256.Size]byte]bool

var (
	tokenPattern = regexp.MustCompile(`^[A-Za-z0-9._~+/-]{16,}=*$`)
	userPattern  = regexp.MustCompile(`^[^\s"']+$`)
	htpasswdHash = regexp.MustCompile(`^(\$(2[abxy]?|apr1|[156])\$|\{S?SHA\})`)
)

func loadCredentials(file string) (*credentials, error) {
	data, err := document.ReadText(file, document.MaxTypedSize)
	if err != nil {
		return nil, fmt.Errorf("read credentials: %w", err)
	}
	c, err := parseCredentials(file, data)
	return &c, err
}

// parseCredentials reads one token or "user:password" a line. Its errors never
// quote a line.
func parseCredentials(file string, data []byte) (credentials, error) {
	text, err := document.Text(file, data)
	if err != nil {
		return nil, err
	}
	c := credentials{}
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		var problem string
		switch user, password, isPair := strings.Cut(line, ":"); {
		case !isPair && !tokenPattern.MatchString(line):
			problem = "want USER:PASSWORD, or a token of 16 or more letters and digits, " +
				"such as `openssl rand -hex 32` prints"
		case !isPair:
		case !userPattern.MatchString(user) || password == "" || strings.TrimSpace(password) != password:
			problem = "want USER:PASSWORD, with neither part empty or quoted and no space beside the colon"
		case htpasswdHash.MatchString(password):
			problem = "this looks like a line of htpasswd: write the password itself, not its hash"
		}
		if problem != "" {
			return nil, fmt.Errorf("%s:%d: %s", file, i+1, problem)
		}
		c[sha256.Sum256([]byte(line))] = true
	}
	return c, nil
}

func (c credentials) admit(r *http.Request) bool {
	if user, password, ok := r.BasicAuth(); ok {
		// Registry clients and URLs have no place for a token but the password.
		return c.has(user+":"+password) || c.hasToken(password)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && c.hasToken(strings.TrimSpace(token))
}

func (c credentials) hasToken(s string) bool { return !strings.Contains(s, ":") && c.has(s) }
func (c credentials) has(s string) bool      { return c[sha256.Sum256([]byte(s))] }
