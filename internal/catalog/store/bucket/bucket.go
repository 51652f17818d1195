// Package bucket keeps a catalog's files in S3, in a store that is compatible
// with it, or in Google Cloud Storage. Finding credentials and signing requests
// is left to the makers' SDKs.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/sync/semaphore"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog/store"
)

const (
	// partBytes is how much of one file is in memory at a time. Holding it lets
	// the store check a sum, and a failed request be sent again. S3 takes no less.
	partBytes = 5 << 20
	// bufferBytes bounds that memory for all uploads together.
	bufferBytes = 3 * partBytes
)

var (
	errConflict      = errors.New("the file has changed")
	errUnconditional = errors.New("the store does not implement conditional writes")
)

// objects is what differs between the services. Their errors are translated to
// store.ErrNotFound for a missing object (never a missing bucket), errConflict
// and errUnconditional.
type objects interface {
	// get also returns the version that a condition can name.
	get(ctx context.Context, key string) (body io.ReadCloser, version string, err error)
	stat(ctx context.Context, key string) (store.FileInfo, error)
	list(ctx context.Context, prefix string, found func(store.FileInfo)) error
	put(ctx context.Context, key string, body io.Reader, size int64, h store.Headers, only condition) error
	copy(ctx context.Context, from, to string, h store.Headers) error
	remove(ctx context.Context, key string) error
	// limitsKeyWrites reports whether the service is known to need a [keyPacer].
	limitsKeyWrites() bool
}

// condition limits a write. The zero value does not.
type condition struct {
	absent  bool
	version string
}

// Options says how to reach a bucket, and what is asked of it.
type Options struct {
	// Client carries the requests.
	Client *http.Client
	// Origin refuses to write to a store that could lose a concurrent write.
	Origin bool
	// AccessKey and SecretKey replace the usual sources of S3 credentials.
	AccessKey, SecretKey string
}

// Bucket implements [store.Files].
type Bucket struct {
	objects objects
	address string
	prefix  string // empty, or ending in a slash
	origin  bool
	buffers *semaphore.Weighted
	pacer   keyPacer

	probing *semaphore.Weighted
	probed  bool
	// flaw says how the store mishandles conditional writes, if it does.
	flaw string
}

// Open returns the files at s3://BUCKET/PREFIX or gs://BUCKET/PREFIX. It makes
// no request yet.
func Open(ctx context.Context, address string, opts Options) (*Bucket, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, errors.New("the bucket's address is not a valid URL") // it may hold a secret
	case u.User != nil:
		return nil, errors.New("a bucket's address cannot hold credentials; they come from the cloud's usual settings")
	case u.Host == "":
		return nil, fmt.Errorf("the address names no bucket: want %s://BUCKET/PREFIX", u.Scheme)
	case u.Port() != "":
		return nil, fmt.Errorf("%s is a host and not a bucket: want s3://BUCKET/PREFIX?endpoint=https://%[1]s", u.Host)
	}
	b := &Bucket{address: u.Scheme + "://" + u.Host, origin: opts.Origin, buffers: semaphore.NewWeighted(bufferBytes)}
	b.probing = semaphore.NewWeighted(1)
	if prefix := strings.Trim(u.Path, "/"); prefix != "" {
		if prefix == "." || !fs.ValidPath(prefix) {
			return nil, fmt.Errorf("the prefix %q in %s has an empty, . or .. part", prefix, b.address)
		}
		b.address, b.prefix = b.address+"/"+prefix, prefix+"/"
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the options of %s: %w", b, err)
	}
	if opts.Client == nil {
		if opts.Client, err = transport.New(transport.Options{}); err != nil {
			return nil, err
		}
	}
	if u.Scheme == "gs" {
		b.objects, err = openGCS(ctx, u.Host, query, opts.Client)
	} else {
		b.objects, err = openS3(ctx, u.Host, query, opts)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b, err)
	}
	b.pacer.on.Store(b.objects.limitsKeyWrites())
	return b, nil
}

func (b *Bucket) String() string { return b.address }

// at runs one call on a file, and names the file if it fails.
func (b *Bucket) at(path string, call func(key string) error) error {
	if path == "." || !fs.ValidPath(path) {
		return fmt.Errorf("the path %q leaves %s", path, b)
	}
	if err := call(b.prefix + path); err != nil {
		return fmt.Errorf("%s/%s: %w", b, path, err)
	}
	return nil
}

// Open implements [store.Files].
func (b *Bucket) Open(ctx context.Context, path string) (body io.ReadCloser, err error) {
	err = b.at(path, func(key string) (err error) {
		body, _, err = b.objects.get(ctx, key)
		return err
	})
	return body, err
}

// Stat implements [store.Files].
func (b *Bucket) Stat(ctx context.Context, path string) (info store.FileInfo, err error) {
	err = b.at(path, func(key string) (err error) {
		info, err = b.objects.stat(ctx, key)
		return err
	})
	info.Path = path
	return info, err
}

// List implements [store.Files].
func (b *Bucket) List(ctx context.Context, folder string) (files []store.FileInfo, err error) {
	err = b.objects.list(ctx, b.prefix+folder, func(info store.FileInfo) {
		// Consoles make objects that end in a slash, to stand for folders.
		info.Path = strings.TrimPrefix(info.Path, b.prefix)
		if fs.ValidPath(info.Path) && info.Path != ProbeFile {
			files = append(files, info)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list %s/%s: %w", b, folder, err)
	}
	return files, nil
}

// Write implements [store.Files].
func (b *Bucket) Write(ctx context.Context, path string, size int64, open store.Opener, h store.Headers) error {
	if b.origin {
		if _, err := b.conditional(ctx); err != nil {
			return err
		}
	}
	held := min(max(size, 0), partBytes)
	if err := b.buffers.Acquire(ctx, held); err != nil {
		return err
	}
	defer b.buffers.Release(held)
	r, err := open()
	if err != nil {
		return err
	}
	defer r.Close()
	return b.put(ctx, path, r, size, h, condition{})
}

func (b *Bucket) put(ctx context.Context, path string, r io.Reader, size int64, h store.Headers, only condition) error {
	return b.at(path, func(key string) error {
		return b.pacer.do(ctx, key,
			func(ctx context.Context) error { return b.objects.put(ctx, key, r, size, h, only) })
	})
}

// Copy implements [store.Files] inside the service.
func (b *Bucket) Copy(ctx context.Context, from, to string, h store.Headers) error {
	return b.at(to, func(to string) error {
		return b.at(from, func(from string) error {
			return b.pacer.do(ctx, to, func(ctx context.Context) error { return b.objects.copy(ctx, from, to, h) })
		})
	})
}

// Remove implements [store.Files]. It takes one request for each file, since
// many stores lack batch deletes or refuse their checksums.
func (b *Bucket) Remove(ctx context.Context, path string) error {
	err := b.at(path, func(key string) error { return b.objects.remove(ctx, key) })
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// Close implements [store.Files].
func (*Bucket) Close(context.Context) error { return nil }

// fill reads the next part of a file. With the last part it reads on to the
// end, where a source that checks its content reports what it found.
func fill(r io.Reader, part []byte, last bool) error {
	if _, err := io.ReadFull(r, part); err != nil || !last {
		return err
	}
	if extra, err := io.Copy(io.Discard, io.LimitReader(r, 1)); err != nil || extra == 0 {
		return err
	}
	return errors.New("the content is longer than its stated size")
}
