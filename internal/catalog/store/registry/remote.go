package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"bundlectl.dev/internal/catalog/store"
)

// Options says how to reach a registry.
type Options struct {
	// Transport carries the requests, and does their retries.
	Transport http.RoundTripper
	// Keychain finds credentials. Nil is Docker's configuration and helpers.
	Keychain authn.Keychain
	// PlainHTTP speaks HTTP to a registry that is not on loopback.
	PlainHTTP bool
	// Write asks for permission to push from the first request on. Some
	// registries say that a repository is missing only to those who could create it.
	Write bool
}

// Remote speaks the distribution protocol to one host. Signing in is
// go-containerregistry's; the requests are our own, since they must take no
// round trip that is not needed and must tell corruption from other failures.
type Remote struct {
	registry name.Registry
	opts     Options
	scheme   func() string

	mu        sync.Mutex
	challenge *transport.Challenge // nil until the registry asks for credentials
	auth      authn.Authenticator
	authAt    time.Time
	sessions  map[string]func() (http.RoundTripper, error) // by repository
}

// credentialsAge is how long credentials from a file or helper are used before
// they are looked up again, so that a server sees a rotated password.
const credentialsAge = 5 * time.Minute

// NewRemote returns a client for a host. It makes no request yet.
func NewRemote(host string, opts Options) (*Remote, error) {
	var insecure []name.Option
	if opts.PlainHTTP || isLoopback(host) {
		insecure = append(insecure, name.Insecure)
	}
	registry, err := name.NewRegistry(host, append(insecure, name.StrictValidation)...)
	if err != nil {
		return nil, fmt.Errorf("%q is not a registry's host", host)
	}
	opts.Keychain = cmp.Or(opts.Keychain, authn.Keychain(authn.DefaultKeychain))
	opts.Transport = cmp.Or(opts.Transport, http.DefaultTransport)
	return &Remote{registry: registry, opts: opts, scheme: sync.OnceValue(func() string {
		if len(insecure) > 0 && (!isLoopback(host) || !speaksTLS(host)) {
			return "http"
		}
		return "https"
	})}, nil
}

func isLoopback(host string) bool {
	bare := (&url.URL{Host: host}).Hostname()
	return bare == "localhost" || net.ParseIP(bare).IsLoopback()
}

// speaksTLS only looks: the requests that follow verify the certificate.
func speaksTLS(host string) bool {
	u := url.URL{Host: host}
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: 2 * time.Second}, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")), nil)
	if err == nil {
		_ = conn.Close()
		return true
	}
	return errors.As(err, new(*tls.CertificateVerificationError))
}

// request is one call to a repository.
type request struct {
	method, repo string
	// target is a path below the repository, or a whole URL from the registry.
	target string
	header http.Header
	body   store.Opener
	size   int64
}

// do returns a response with a 2xx status, or an error that says why not.
func (r *Remote) do(ctx context.Context, req request) (*http.Response, error) {
	resp, err := r.send(ctx, req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		// Either this is the first request, or the credentials have grown old.
		_ = resp.Body.Close()
		if err = r.signIn(ctx); err == nil {
			resp, err = r.send(ctx, req)
		}
	}
	if err == nil && resp.StatusCode/100 != 2 {
		err = transport.CheckError(resp)
		_ = resp.Body.Close()
	}
	if err != nil {
		return nil, r.explain(req.repo, err)
	}
	return resp, nil
}

func (r *Remote) send(ctx context.Context, req request) (*http.Response, error) {
	session, err := r.session(ctx, req.repo)
	if err != nil {
		return nil, err
	}
	target := req.target
	if !strings.Contains(target, "://") {
		target = r.scheme() + "://" + r.registry.RegistryStr() + "/v2/" + req.repo + "/" + target
	}
	out, err := http.NewRequestWithContext(ctx, req.method, target, nil)
	if err != nil {
		return nil, err
	}
	if out.URL.Scheme != "https" && r.scheme() == "https" {
		return nil, fmt.Errorf("the registry sent us from https to %s://%s", out.URL.Scheme, out.URL.Host)
	}
	for key, values := range req.header {
		out.Header[key] = values
	}
	if req.body != nil && req.size > 0 {
		out.ContentLength, out.GetBody = req.size, func() (io.ReadCloser, error) { return req.body() }
		if out.Body, err = req.body(); err != nil {
			return nil, err
		}
	}
	return (&http.Client{Transport: session}).Do(out)
}

// signIn learns how the registry wants to be addressed, and finds credentials.
func (r *Remote) signIn(ctx context.Context) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.challenge != nil && time.Since(r.authAt) < time.Second { // a neighbour just did
		return nil
	}
	challenge, err := transport.Ping(ctx, r.registry, onlyScheme{r.scheme(), r.opts.Transport})
	if err != nil {
		return err
	}
	if err := r.findCredentials(ctx); err != nil {
		return err
	}
	r.challenge = challenge
	return nil
}

func (r *Remote) findCredentials(ctx context.Context) error {
	auth, err := authn.Resolve(ctx, r.opts.Keychain, r.registry)
	if err != nil {
		return fmt.Errorf("find credentials: %w", err)
	}
	r.auth, r.authAt, r.sessions = auth, time.Now(), map[string]func() (http.RoundTripper, error){}
	return nil
}

// session returns the transport that carries a repository's credentials.
func (r *Remote) session(ctx context.Context, repo string) (http.RoundTripper, error) {
	r.mu.Lock()
	if r.challenge == nil {
		r.mu.Unlock()
		return r.opts.Transport, nil
	}
	if time.Since(r.authAt) > credentialsAge {
		_ = r.findCredentials(ctx) // the old ones may still do
	}
	open, ok := r.sessions[repo]
	if !ok {
		auth, challenge := r.auth, r.challenge
		// Other requests will share the token, so it must outlive this one.
		open = sync.OnceValues(func() (http.RoundTripper, error) {
			return r.openSession(context.WithoutCancel(ctx), repo, auth, challenge)
		})
		r.sessions[repo] = open
	}
	r.mu.Unlock()
	session, err := open()
	if err != nil {
		r.mu.Lock()
		delete(r.sessions, repo)
		r.mu.Unlock()
	}
	return session, err
}

func (r *Remote) openSession(ctx context.Context, repo string, auth authn.Authenticator, challenge *transport.Challenge) (http.RoundTripper, error) {
	token := &transport.Token{}
	if strings.EqualFold(challenge.Scheme, "bearer") {
		actions := transport.PullScope
		if r.opts.Write {
			actions = transport.PushScope
		}
		config, err := authn.Authorization(ctx, auth)
		if err != nil {
			return nil, err
		}
		if token.Token = config.RegistryToken; token.Token == "" {
			scopes := []string{"repository:" + repo + ":" + actions}
			if token, err = transport.Exchange(ctx, r.registry, auth, r.opts.Transport, scopes, challenge); err != nil {
				return nil, err
			}
			token.Token = cmp.Or(token.AccessToken, token.Token)
		}
	}
	return transport.FromToken(r.registry, auth, rewind{r.opts.Transport}, challenge, token)
}

// onlyScheme keeps the library's ping from trying a scheme that we did not choose.
type onlyScheme struct {
	scheme string
	next   http.RoundTripper
}

func (o onlyScheme) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Response == nil && req.URL.Scheme != o.scheme {
		return nil, errors.ErrUnsupported
	}
	return o.next.RoundTrip(req)
}

// rewind starts a body afresh: the library sends a request again, as it is,
// after it has renewed a token.
type rewind struct{ next http.RoundTripper }

func (w rewind) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.next.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && req.GetBody != nil {
		req.Body = &lazyBody{open: req.GetBody}
	}
	return resp, err
}

type lazyBody struct {
	open func() (io.ReadCloser, error)
	body io.ReadCloser
}

func (b *lazyBody) Read(p []byte) (n int, err error) {
	if b.body == nil {
		if b.body, err = b.open(); err != nil {
			return 0, err
		}
	}
	return b.body.Read(p)
}

func (b *lazyBody) Close() error {
	if b.body == nil {
		return nil
	}
	return b.body.Close()
}
