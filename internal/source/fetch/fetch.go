// Package fetch reads a source's bytes from files, URLs and git repositories,
// under one size limit, one source policy and one rule for symbolic links.
package fetch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

// Options say what may be read.
type Options struct {
	// HTTP fetches URLs. Nil is a default client that follows Policy.
	HTTP   *http.Client
	Policy *trust.Policy
	// PlainHTTP allows http for hosts other than loopback.
	PlainHTTP bool
	// AllowOutsideLinks follows symbolic links that leave the source.
	AllowOutsideLinks bool
	// AllowRemoteBases lets a kustomization name URLs and git repositories.
	AllowRemoteBases bool
	// CAFile holds the certificates for git to trust, since it does not use HTTP.
	CAFile string
	// IdleTimeout is for git too.
	IdleTimeout time.Duration
	// ChartSources say where charts are fetched in place of their own addresses.
	ChartSources Proxies
	// Unsaved holds, by clean path, text to read in place of what a file holds.
	Unsaved map[string][]byte
	// Root marks the source as a checkout of remote content, in this directory.
	// Nothing outside it is read, whatever the other options allow.
	Root string
}

// Permission names one of the Options that allow more than the default.
type Permission int

// The permissions.
const (
	PlainHTTP Permission = iota
	OutsideLinks
	RemoteBases
)

// PermissionError is a refusal that one of the Options lifts. Its text ends
// with the other ways out, so that a caller can add how that option is set.
type PermissionError struct {
	Needs Permission
	error
}

// Refusef returns a [PermissionError].
func Refusef(needs Permission, format string, args ...any) error {
	return &PermissionError{Needs: needs, error: fmt.Errorf(format, args...)}
}

// Reader reads the files of one bundle, and counts them against its size limit.
type Reader struct {
	Options
	// Exclude holds the files to leave out.
	Exclude *Excluder
	// left counts the bytes that may still be read.
	left int64
}

// New returns a Reader that has read nothing yet.
func New(opts Options) (*Reader, error) {
	if opts.HTTP == nil {
		var err error
		if opts.HTTP, err = transport.New(transport.Options{Policy: opts.Policy}); err != nil {
			return nil, err
		}
	}
	return &Reader{Options: opts, Exclude: &Excluder{}, left: manifest.MaxSize}, nil
}

// Separate returns a Reader with a limit of its own, for what is no part of the bundle.
func (r *Reader) Separate() *Reader {
	separate := *r
	separate.left = manifest.MaxSize
	return &separate
}

// Read returns what a file or URL holds, which must have the SHA-256 pin if one is given.
func (r *Reader) Read(ctx context.Context, address, pin string) ([]byte, error) {
	if IsURL(address) {
		return r.Download(ctx, address, pin)
	}
	data, err := r.ReadFile(address)
	if err != nil {
		return nil, err
	}
	return data, CheckPin(address, data, pin)
}

// ReadFile reads a file that the source names or holds.
func (r *Reader) ReadFile(path string) ([]byte, error) {
	if err := r.confine(path); err != nil {
		return nil, err
	}
	return r.ReadAnyFile(path)
}

// ReadAnyFile is like ReadFile, but also reads outside Options.Root.
func (r *Reader) ReadAnyFile(path string) ([]byte, error) {
	if data, ok := r.Unsaved[filepath.Clean(path)]; ok {
		return data, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, PathError(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, PathError(path, err)
	}
	return r.ReadAll(path, file, info.Size())
}

// ReadAll reads a stream. Where its size is known, input past the limit is refused unread.
func (r *Reader) ReadAll(name string, in io.Reader, size int64) ([]byte, error) {
	var buf bytes.Buffer
	if size <= r.left {
		buf.Grow(int(max(size, 0)) + bytes.MinRead)
		var err error
		if size, err = buf.ReadFrom(io.LimitReader(in, r.left+1)); err != nil {
			return nil, PathError(name, err)
		}
	}
	r.left -= size
	if r.left < 0 {
		return nil, fmt.Errorf("%s: with it the source passes %d MiB, the limit for a bundle",
			name, manifest.MaxSize>>20)
	}
	return buf.Bytes(), nil
}
