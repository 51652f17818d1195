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
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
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
	// StandardTypes gives a catalog's own documents the media types of an image.
	StandardTypes bool
	// Notify, if set, is told what a slow write is waiting for.
	Notify func(message string)
}

// Remote speaks the distribution protocol to one host, through
// go-containerregistry. A method that makes its own request says why, and
// library_test.go shows that the reason still holds.
type Remote struct {
	registry name.Registry
	opts     Options
	scheme   func() string

	mu        sync.Mutex
	challenge *transport.Challenge // nil until the registry asks for credentials
	auth      authn.Authenticator
	authAt    time.Time
	sessions  map[string]func() (http.RoundTripper, error) // by repository

	// What listings have shown of the registry: until when it is to be listed the
	// plain way, in Unix nanoseconds, and that it passes over no tag after a made-up one.
	plainUntil   atomic.Int64
	skipsNothing atomic.Bool
}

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
	if opts.Notify == nil {
		opts.Notify = func(string) {}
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
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: 2 * time.Second}, "tcp",
		net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")), nil)
	if err == nil {
		_ = conn.Close()
		return true
	}
	return errors.As(err, new(*tls.CertificateVerificationError))
}

func (r *Remote) reference(repo, reference string) name.Reference {
	if strings.Contains(reference, ":") {
		return r.registry.Repo(repo).Digest(reference)
	}
	return r.registry.Repo(repo).Tag(reference)
}

// options makes package remote use our session. To a transport that it has
// wrapped itself, it adds no ping and no retries of its own.
func (r *Remote) options(ctx context.Context, repo string) []remote.Option {
	wrapped, _ := transport.FromToken(r.registry, authn.Anonymous, session{r, repo}, &transport.Challenge{}, nil)
	return []remote.Option{remote.WithContext(ctx), remote.WithTransport(wrapped)}
}

// request is a call to a repository that package remote cannot make for us.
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
	target := req.target
	if !strings.Contains(target, "://") {
		target = r.scheme() + "://" + r.registry.RegistryStr() + "/v2/" + req.repo + "/" + target
	}
	out, err := http.NewRequestWithContext(ctx, req.method, target, nil)
	if err != nil {
		return nil, r.explain(req.repo, err)
	}
	if req.header != nil {
		out.Header = req.header
	}
	if req.body != nil && req.size > 0 {
		out.ContentLength, out.GetBody = req.size, req.body
	}
	resp, err := session{r, req.repo}.RoundTrip(out)
	if err == nil && resp.StatusCode/100 != 2 {
		err = transport.CheckError(resp)
		_ = resp.Body.Close()
	}
	if err != nil {
		return nil, r.explain(req.repo, err)
	}
	return resp, nil
}

// response is one whose body is closed.
type response struct{ *http.Response }

func (r response) digest() digest.Digest { return digest.Digest(r.Header.Get("Docker-Content-Digest")) }

// call is do for requests whose answer is in the headers.
func (r *Remote) call(ctx context.Context, req request) (response, error) {
	resp, err := r.do(ctx, req)
	if err != nil {
		return response{}, err
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection is kept
	return response{resp}, resp.Body.Close()
}

// read gets a body of at most limit bytes. The transport cannot repeat a request
// whose answer has begun, so one that breaks off is asked for again here.
func (r *Remote) read(ctx context.Context, req request, limit int64) (resp response, data []byte, err error) {
	req.method = http.MethodGet
	brokeOff := func(err error) bool { return resp.Response != nil && !errors.Is(err, bundle.ErrIntegrity) }
	err = retry.Policy{If: brokeOff, Attempts: 3}.Do(ctx, func() error {
		resp.Response, err = r.do(ctx, req) //nolint:bodyclose // ReadAll closes it
		if err != nil {
			return err
		}
		data, err = layout.ReadAll(resp.Body, limit)
		if err != nil {
			return fmt.Errorf("read %s%s: %w", r.registry, resp.Request.URL.Path, err)
		}
		return nil
	})
	return resp, data, err
}
