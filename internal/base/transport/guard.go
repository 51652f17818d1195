package transport

import (
	"net/http"
	"net/url"
	"strings"

	"bundlectl.dev/pkg/trust"
)

// Auth is a bearer token, or else a user name and password, for one host.
type Auth struct {
	// Host is "name" or "name:port", as in a URL.
	Host               string
	Token              string
	Username, Password string
}

func (a Auth) isSet() bool { return a.Token != "" || a.Username != "" || a.Password != "" }

// String leaves the secrets out, in case Options is ever printed.
func (a Auth) String() string { return "credentials for " + a.Host }

func (a Auth) apply(req *http.Request) {
	if !a.isSet() || req.Header.Get("Authorization") != "" ||
		!sameHost(req.URL, &url.URL{Scheme: req.URL.Scheme, Host: a.Host}) {
		return
	}
	if a.Token != "" {
		req.Header.Set("Authorization", "Bearer "+a.Token)
	} else {
		req.SetBasicAuth(a.Username, a.Password)
	}
}

// credentialHeaders stay behind on a redirect to another host. net/http lets
// some follow to a subdomain or another port, and Referer can hold a signed URL.
var credentialHeaders = []string{"Authorization", "Cookie", "Referer", "X-Amz-Security-Token"}

// guard decides whether a request may go out, and with which credentials.
type guard struct {
	own, foreign http.RoundTripper
	policy       *trust.Policy
	auth         Auth
	userAgent    string
}

func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.allow(req); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	out := req.Clone(req.Context())
	if out.Header == nil {
		out.Header = http.Header{}
	}
	if out.Header.Get("User-Agent") == "" {
		out.Header.Set("User-Agent", g.userAgent)
	}
	next := g.own
	if leftFirstHost(req) {
		next = g.foreign
		for _, name := range credentialHeaders {
			out.Header.Del(name)
		}
	} else {
		g.auth.apply(out)
	}
	resp, err := next.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	resp.Request = req // the chain of redirects hangs on this, whatever Base does
	return resp, nil
}

func (g *guard) allow(req *http.Request) error {
	if from := previous(req); from != nil {
		if err := trust.AllowReference(from.URL.String(), req.URL.String()); err != nil {
			return err
		}
	}
	return g.policy.AllowRequest(req.URL)
}

// previous returns the request that was redirected to req, or nil.
func previous(req *http.Request) *http.Request {
	if req.Response == nil {
		return nil
	}
	return req.Response.Request
}

// leftFirstHost stays true once a chain of redirects has been elsewhere: the
// other host must not get to choose what is asked for with our credentials.
func leftFirstHost(req *http.Request) bool {
	for from := previous(req); from != nil; req, from = from, previous(from) {
		steppedUp := from.URL.Scheme == "http" && req.URL.Scheme == "https" &&
			port(from.URL) == "80" && port(req.URL) == "443" &&
			strings.EqualFold(from.URL.Hostname(), req.URL.Hostname())
		if !steppedUp && !sameHost(from.URL, req.URL) {
			return true
		}
	}
	return false
}

func sameHost(a, b *url.URL) bool {
	return strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func port(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "http":
		return "80"
	}
	return "443"
}
