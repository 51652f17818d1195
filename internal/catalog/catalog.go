// Package catalog opens the store that an address names. Reading it with checks
// is left to package client, and writing it to publish and mirror.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/bucket"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/git"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/internal/catalog/store/tarfile"
	"bundlectl.dev/pkg/trust"
)

// Use is what the caller will do with a catalog.
type Use int

const (
	// Read makes no write.
	Read Use = iota
	// Publish writes an origin, which needs a store that loses no concurrent write.
	Publish
	// Mirror writes a copy, and has it to itself.
	Mirror
)

// Options says how to reach catalogs. The zero value reads with the usual credentials.
type Options struct {
	Use Use
	// Policy, if set, must allow the address and every redirect from it.
	Policy *trust.Policy
	// CAFile holds certificates to trust beside the system's. CertFile and
	// KeyFile are a client certificate.
	CAFile, CertFile, KeyFile string
	// Token, or Username and Password, go to an http(s) catalog's host alone.
	Token, Username, Password string
	// PlainHTTP speaks HTTP to a registry that is not on loopback.
	PlainHTTP bool
	// Keychain replaces the usual sources of registry credentials.
	Keychain authn.Keychain
	// S3AccessKey and S3SecretKey replace the usual sources of S3 credentials.
	S3AccessKey, S3SecretKey string
	// StandardTypes gives a catalog's own documents in a registry the media types of an image.
	StandardTypes bool
	// Retries and IdleTimeout are as in package transport.
	Retries     int
	IdleTimeout time.Duration
	// Notify, if set, is told what a slow operation is waiting for. Calls may overlap.
	Notify func(message string)
}

// HTTP returns a client with these settings, whose credentials go to host, if any.
func (o Options) HTTP(host string) (*http.Client, error) {
	opts := transport.Options{
		CAFile: o.CAFile, CertFile: o.CertFile, KeyFile: o.KeyFile,
		Policy: o.Policy, Retries: o.Retries, IdleTimeout: o.IdleTimeout, Notify: o.Notify,
	}
	if host != "" {
		opts.Auth = transport.Auth{Host: host, Token: o.Token, Username: o.Username, Password: o.Password}
	}
	return transport.New(opts)
}

// Registry returns the settings for reaching any registry.
func (o Options) Registry() (registry.Options, error) {
	client, err := o.HTTP("")
	if err != nil {
		return registry.Options{}, err
	}
	if o.Keychain == nil {
		o.Keychain = &keychain{docker: authn.DefaultKeychain}
	}
	return registry.Options{
		Transport: client.Transport, Keychain: o.Keychain, PlainHTTP: o.PlainHTTP,
		Write: o.Use != Read, StandardTypes: o.StandardTypes, Notify: o.Notify,
	}, nil
}

// Open returns the catalog at address, which need not exist yet. The caller closes it.
func Open(ctx context.Context, address string, opts Options) (store.Store, error) {
	if address == "" {
		return nil, errors.New("the catalog's address is empty")
	}
	if err := opts.Policy.Allow(address); err != nil {
		return nil, err
	}
	switch scheme, rest, isURL := strings.Cut(address, "://"); {
	case !isURL && isArchive(address):
		return mirrorOnly(tarfile.New(address), "an archive", opts)
	case !isURL && (strings.HasSuffix(address, ".tar.gz") || strings.HasSuffix(address, ".tgz")):
		return nil, fmt.Errorf("%s cannot be a catalog: an archive is read in place, so it must be a plain .tar",
			address)
	case !isURL:
		files := dir.New(address)
		files.Notify = opts.Notify
		return store.NewTree(files), nil
	case scheme == "file":
		return Open(ctx, rest, opts)
	case scheme == "oci":
		registryOpts, err := opts.Registry()
		if err != nil {
			return nil, err
		}
		return registry.Open(address, registryOpts)
	case scheme == "s3" || scheme == "gs":
		return openBucket(ctx, address, opts)
	case strings.HasPrefix(scheme, "git+"):
		branch, err := git.New(address, git.Options{
			CAFile: opts.CAFile, NoRedirects: opts.Policy != nil, IdleTimeout: opts.IdleTimeout,
		})
		if err != nil {
			return nil, err
		}
		return mirrorOnly(branch, "a git repository", opts)
	case scheme == "http" || scheme == "https":
		return openWeb(address, opts)
	default:
		return nil, fmt.Errorf("a catalog cannot be at %s://: use a directory, a .tar file, oci://, s3://, gs://, "+
			"git+https:// or https://", scheme)
	}
}

func isArchive(path string) bool { return strings.EqualFold(filepath.Ext(path), ".tar") }

// mirrorOnly refuses publishers, since these stores hold their writes back and
// so cannot take turns with other writers.
func mirrorOnly(files store.Files, what string, opts Options) (store.Store, error) {
	if opts.Use == Publish {
		return nil, fmt.Errorf("%s is %s, which can only be a mirror: publish to a directory, bucket or registry, "+
			"and run \"bundlectl mirror\"", files, what)
	}
	return store.NewTree(files), nil
}

func openBucket(ctx context.Context, address string, opts Options) (store.Store, error) {
	if strings.HasPrefix(address, "s3:") {
		opts.CAFile = cmp.Or(opts.CAFile, os.Getenv("AWS_CA_BUNDLE"))
	}
	client, err := opts.HTTP("")
	if err != nil {
		return nil, err
	}
	files, err := bucket.Open(ctx, address, bucket.Options{
		Client: client, Origin: opts.Use == Publish, AccessKey: opts.S3AccessKey, SecretKey: opts.S3SecretKey,
	})
	if err != nil {
		return nil, err
	}
	return store.NewTree(files), nil
}

func openWeb(address string, opts Options) (store.Store, error) {
	var host string
	if u, err := url.Parse(address); err == nil {
		host = u.Host
	}
	client, err := opts.HTTP(host)
	if err != nil {
		return nil, err
	}
	web, err := store.NewWeb(address, client)
	if err != nil {
		return nil, err
	}
	if opts.Use != Read {
		return nil, fmt.Errorf("%s is %w: write to the directory, bucket or registry behind it", web, store.ErrReadOnly)
	}
	return web, nil
}
