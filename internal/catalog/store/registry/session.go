package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// credentialsAge is how long credentials from a file or helper are used before
// they are looked up again, so that a server sees a rotated password.
const credentialsAge = 5 * time.Minute

// session carries one repository's requests. It signs in once the registry asks
// for that, where transport.New would ping it first for every repository.
type session struct {
	*Remote
	repo string
}

// RoundTrip takes the request's body from GetBody.
func (s session) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := s.send(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	// Either this is the first request, or the credentials have grown old.
	_ = resp.Body.Close()
	if err := s.signIn(req.Context()); err != nil {
		return nil, err
	}
	return s.send(req)
}

func (s session) send(req *http.Request) (*http.Response, error) {
	authorized, err := s.authorized(req.Context(), s.repo)
	if err != nil {
		return nil, err
	}
	out := req.Clone(req.Context())
	if out.URL.Host == s.registry.RegistryStr() { // the library guesses http for private addresses
		out.URL.Scheme = s.scheme()
	}
	if out.URL.Scheme != "https" && s.scheme() == "https" {
		return nil, fmt.Errorf("the registry sent us from https to %s://%s", out.URL.Scheme, out.URL.Host)
	}
	if out.GetBody != nil {
		if out.Body, err = out.GetBody(); err != nil {
			return nil, err
		}
	}
	// Redirects are followed here, under the user's source policy: a site's
	// registry often keeps its blobs at a private address.
	return (&http.Client{Transport: authorized}).Do(out)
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

// authorized returns the transport that carries a repository's credentials.
func (r *Remote) authorized(ctx context.Context, repo string) (http.RoundTripper, error) {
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

func (r *Remote) openSession(
	ctx context.Context, repo string, auth authn.Authenticator, challenge *transport.Challenge,
) (http.RoundTripper, error) {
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
		token.Token = config.RegistryToken
		if token.Token == "" {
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
