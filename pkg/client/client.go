// Package client resolves add-ons from a channel and fetches their manifests.
// It is what an operator imports.
//
// The client believes no server: it reads the channel's documents, checks each
// against the digest that named it, and makes the choice itself. With a
// [trust.Verifier], the head that names all the rest must be signed, too.
// Applying manifests is left to the caller.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

var (
	// ErrNotFound marks a catalog, channel or version that is not there.
	ErrNotFound = layout.ErrNotFound
	// ErrNotMirrored marks a bundle that a channel names and its mirror left out.
	ErrNotMirrored = errors.New("not mirrored")
	// ErrTooLarge marks an index or entry list that is longer than [Options.MaxIndexBytes].
	ErrTooLarge = errors.New("too large")
)

// DefaultMaxIndexBytes is the largest index or entry list that is read by default.
const DefaultMaxIndexBytes = 64 << 20

// Source is a catalog to read. Its answers need not be trustworthy. Each method
// fails with [ErrNotFound] where the thing is not there.
type Source interface {
	// String is the catalog's address, without secrets.
	fmt.Stringer
	Catalog(ctx context.Context) (*channel.Catalog, error)
	// Head returns a channel's head envelope.
	Head(ctx context.Context, channel string) ([]byte, error)
	// Tag returns the OCI manifest that a tag names. A bundle's repository is
	// its add-on's name, and its tag is [bundle.Tag] of its version.
	Tag(ctx context.Context, repo, tag string) (ocispec.Descriptor, error)
	// Blob opens content, an OCI manifest included, by its digest.
	Blob(ctx context.Context, repo string, d ocispec.Descriptor) (io.ReadCloser, error)
}

// Options configures a [Client]. The zero value checks digests and no signatures.
type Options struct {
	// Verifier, if set, must accept every head.
	Verifier *trust.Verifier
	// StaleRetries is how often to ask again, over a few seconds, for a head
	// that is valid but older than one seen before, as a lagging replica gives.
	StaleRetries int
	// MaxIndexBytes replaces [DefaultMaxIndexBytes].
	MaxIndexBytes int64

	// The rest is used by [New] alone.

	// Policy limits the hosts that are reached. Keys that it binds to the
	// catalog are required, in place of the Verifier's, and an origin that it
	// binds must not differ from the Verifier's.
	Policy *trust.Policy
	// Token, or Username and Password, go to the catalog's host and no other.
	Token, Username, Password string
	// CAFile holds certificates to trust beside the system's. CertFile and
	// KeyFile are a client certificate.
	CAFile, CertFile, KeyFile string
	// Transport carries the requests, in place of one made from the files above.
	Transport http.RoundTripper
}

// Client reads one catalog. It is safe for concurrent use, and is meant to be
// kept: a poll of an unchanged channel is one conditional request.
type Client struct {
	source Source
	opts   Options

	mu     sync.Mutex
	loaded map[string]*channel.Channel
}

// New returns a client for a bundle-server, or for a mirror on any static host.
// Requests that fail for a passing reason are retried.
func New(address string, opts Options) (*Client, error) {
	if err := opts.Policy.Allow(address); err != nil {
		return nil, err
	}
	if opts.Policy != nil {
		bound, err := trust.NewVerifier(opts.Policy, address, settingsOf(opts.Verifier))
		if err != nil {
			return nil, err
		}
		opts.Verifier = cmp.Or(bound, opts.Verifier)
	}
	auth := transport.Auth{Token: opts.Token, Username: opts.Username, Password: opts.Password}
	if u, err := url.Parse(address); err == nil {
		auth.Host = u.Host
	}
	httpClient, err := transport.New(transport.Options{
		CAFile: opts.CAFile, CertFile: opts.CertFile, KeyFile: opts.KeyFile,
		Policy: opts.Policy, Auth: auth, Base: opts.Transport,
	})
	if err != nil {
		return nil, err
	}
	web, err := layout.NewWeb(address, httpClient)
	if err != nil {
		return nil, err
	}
	return FromSource(layout.Reader{Opener: web}, opts), nil
}

func settingsOf(v *trust.Verifier) trust.Settings {
	if v == nil {
		return trust.Settings{}
	}
	return trust.Settings{
		Keys:   func() ([]trust.PublicKey, error) { return v.Keys, nil },
		Origin: v.Origin, MinSequence: v.MinSequence, AllowExpiredFor: v.AllowExpiredFor, Memory: v.Memory, Now: v.Now,
	}
}

// FromSource returns a client for a catalog that is reached some other way.
func FromSource(source Source, opts Options) *Client {
	if opts.MaxIndexBytes <= 0 {
		opts.MaxIndexBytes = DefaultMaxIndexBytes
	}
	return &Client{source: source, opts: opts, loaded: map[string]*channel.Channel{}}
}

// fetch returns verified content. Callers bound d.Size.
func (c *Client) fetch(ctx context.Context, repo string, d ocispec.Descriptor) ([]byte, error) {
	r, err := c.source.Blob(ctx, repo, d)
	if err != nil {
		return nil, err
	}
	return layout.ReadBlob(r, d, c.source)
}
