package trust

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// address is a source or catalog reduced to what policy looks at. It holds no
// user name, password or query, so it is safe to print.
type address struct {
	scheme string
	host   string // lower case, with no trailing dot; empty if local
	port   string // empty if it is the scheme's default
	path   string
	// endpoint is the service that a bucket's URL points at, if it names one.
	endpoint *address
}

var (
	hasScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`) // two letters at least: C:// is a drive
	scpStyle  = regexp.MustCompile(`^[\w.-]+@([\w.-]+):(.*)$`)

	defaultPorts = map[string]string{"http": "80", "https": "443", "oci": "443", "ssh": "22"}
)

func parseAddress(s string) (address, error) {
	s = strings.TrimPrefix(s, "git::") // as kustomize allows
	if m := scpStyle.FindStringSubmatch(s); m != nil {
		s = "git+ssh://" + m[1] + "/" + m[2]
	}
	if !hasScheme.MatchString(s) {
		return address{scheme: "file", path: s}, nil
	}
	if scheme, rest, _ := strings.Cut(s, "://"); (address{scheme: strings.ToLower(scheme)}).isLocal() {
		if unescaped, err := url.PathUnescape(rest); err == nil {
			rest = unescaped
		}
		return address{scheme: strings.ToLower(scheme), path: rest}, nil
	}
	u, err := url.Parse(s)
	if err != nil {
		// url's errors quote their input, and with it any password.
		return address{}, errors.New("the address is not a valid URL")
	}
	a := addressOf(u)
	if endpoint := u.Query().Get("endpoint"); endpoint != "" && (a.scheme == "s3" || a.scheme == "gs") {
		if !hasScheme.MatchString(endpoint) {
			endpoint = "https://" + endpoint
		}
		if u, err = url.Parse(endpoint); err != nil {
			return address{}, fmt.Errorf("the endpoint of %s is not a valid URL", a)
		}
		a.endpoint = new(addressOf(u))
	}
	return a, nil
}

func addressOf(u *url.URL) address {
	a := address{
		scheme: strings.ToLower(u.Scheme), host: canonicalHost(u.Hostname()), port: strings.TrimLeft(u.Port(), "0"),
		path: u.Path,
	}
	if a.scheme == "ssh" {
		a.scheme = "git+ssh"
	}
	if a.port == defaultPorts[a.carrier()] {
		a.port = ""
	}
	return a
}

func canonicalHost(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().WithZone("").String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// carrier is the scheme that does the fetching: https for git+https.
func (a address) carrier() string { return strings.TrimPrefix(a.scheme, "git+") }

func (a address) isLocal() bool { return a.carrier() == "file" }

func (a address) isLoopback() bool {
	ip, err := netip.ParseAddr(a.host)
	return a.host == "localhost" || err == nil && ip.IsLoopback()
}

func (a address) isPlain() bool {
	return a.carrier() == "http" || a.scheme == "git" || a.endpoint != nil && a.endpoint.isPlain()
}

func (a address) hostPort() string {
	host := a.host
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if a.port == "" {
		return host
	}
	return host + ":" + a.port
}

func (a address) String() string {
	if a.scheme == "file" {
		return a.path
	}
	return a.scheme + "://" + a.hostPort() + (&url.URL{Path: a.path}).EscapedPath()
}

// identity spells a catalog one way however it was typed, ending in a slash. It
// errs towards calling two addresses the same, as that only binds keys to more.
func (a address) identity() string {
	if !a.isLocal() {
		scheme := a.scheme
		if a.carrier() == "http" {
			scheme += "s"
		}
		clean := strings.TrimSuffix(strings.TrimSuffix(path.Clean("/"+a.path), "/"), ".git")
		return scheme + "://" + a.hostPort() + strings.ToLower(clean) + "/"
	}
	p := filepath.FromSlash(a.path)
	if abs, err := filepath.Abs(p); err == nil {
		p = abs
	}
	if target, err := filepath.EvalSymlinks(p); err == nil {
		p = target
	}
	return "file://" + strings.TrimSuffix(filepath.ToSlash(p), "/") + "/"
}

// AllowReference checks that content fetched from one address may name another,
// whatever the policy: remote content never names a local file or repository,
// and never steps down to plain HTTP. Resolve a relative reference first.
func AllowReference(from, to string) error {
	source, err := parseAddress(from)
	if err != nil {
		return err
	}
	target, err := parseAddress(to)
	if err != nil {
		return fmt.Errorf("%w: %s names another address, but %w", ErrUntrusted, source, err)
	}
	switch {
	case source.isLocal():
		return nil
	case target.isLocal():
		return fmt.Errorf("%w: %s names the local path %q, which remote content may never do",
			ErrUntrusted, source, target)
	case target.isPlain() && !source.isPlain():
		return fmt.Errorf("%w: %s leads to %s, which steps down to plain http", ErrUntrusted, source, target)
	}
	return nil
}
