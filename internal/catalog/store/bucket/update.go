package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

const (
	// ProbeFile is a file that stays, so that a writer needs no right to delete.
	ProbeFile = ".probe"
	// staleVersion is both a well-formed ETag and a well-formed generation.
	staleVersion = "1"

	// maxRefusals is how often a write to an unchanged file may be refused
	// before the store, and not another writer, is taken for the cause.
	maxRefusals = 8
)

// Update implements [store.Files]: it writes on the condition that the file is
// as it was read, and starts again if another writer came first.
func (b *Bucket) Update(ctx context.Context, path string, h store.Headers, edit func([]byte) ([]byte, error)) error {
	refusals := map[string]int{}
	policy := retry.Policy{If: retry.Is(errConflict), Delay: 10 * time.Millisecond, MaxDelay: time.Second}
	return policy.Do(ctx, func() error {
		old, version, err := b.readWhole(ctx, path)
		if err != nil {
			return err
		}
		data, err := edit(old)
		if err != nil || data == nil {
			return err
		}
		var only condition
		if honoured, err := b.conditional(ctx); err != nil {
			return err
		} else if honoured {
			only = condition{absent: old == nil, version: version}
		}
		err = b.putBytes(ctx, path, data, h, only)
		refusals[version]++
		if errors.Is(err, errConflict) && refusals[version] > maxRefusals {
			return fmt.Errorf("%s/%s: the store refuses a conditional write although the file has not changed", b, path)
		}
		return err
	})
}

// readWhole is read for a file that will be written back, so that damage on the
// way does not become the stored state. Where the version is not the content's
// MD5, it takes two reads that agree.
func (b *Bucket) readWhole(ctx context.Context, path string) ([]byte, string, error) {
	seen := map[string][]byte{}
	for damaged := 0; damaged < maxRefusals; {
		data, version, err := b.read(ctx, path)
		earlier, again := seen[version]
		if err != nil || data == nil || version == fmt.Sprintf("%x", md5.Sum(data)) ||
			(again && bytes.Equal(data, earlier)) {
			return data, version, err
		}
		seen[version] = data
		if again {
			damaged++
		}
	}
	return nil, "", fmt.Errorf("%w: %s/%s reads differently each time", bundle.ErrIntegrity, b, path)
}

// read returns nil for a file that is absent.
func (b *Bucket) read(ctx context.Context, path string) (data []byte, version string, err error) {
	err = b.at(path, func(key string) error {
		body, found, err := b.objects.get(ctx, key)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		version = found
		data, err = layout.ReadAll(body, store.MaxUpdateBytes)
		return err
	})
	return data, version, err
}

func (b *Bucket) putBytes(ctx context.Context, path string, data []byte, h store.Headers, only condition) error {
	return b.put(ctx, path, bytes.NewReader(data), int64(len(data)), h, only)
}

// ConditionalWrites implements [store.ConditionalWriter].
func (b *Bucket) ConditionalWrites(ctx context.Context) (flaw string, err error) {
	_, err = b.conditional(ctx)
	if b.flaw != "" {
		return b.flaw, nil
	}
	return "", err
}

// conditional reports whether the store honours conditional writes. In an
// origin, one that does not is an error.
func (b *Bucket) conditional(ctx context.Context) (honoured bool, err error) {
	if err := b.probing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer b.probing.Release(1)
	if !b.probed {
		if b.flaw, err = b.probe(ctx); err != nil {
			return false, err
		}
		b.probed = true
	}
	if b.flaw != "" && b.origin {
		return false, fmt.Errorf("%s cannot be an origin: the store %s, "+
			"so one of two publishers' conditional writes could be lost. "+
			"Publish to a directory, a registry or another bucket, and mirror that here", b, b.flaw)
	}
	return b.flaw == "", nil
}

// probe makes writes that must be refused. Many stores take the headers of a
// conditional write and pay them no heed.
func (b *Bucket) probe(ctx context.Context) (flaw string, err error) {
	write := func(only condition) error {
		return b.putBytes(ctx, ProbeFile, []byte("bundlectl tests conditional writes on this file.\n"),
			store.Headers{ContentType: "text/plain"}, only)
	}
	header := "If-None-Match"
	if err = write(condition{absent: true}); err == nil { // right only if the file was new
		err = write(condition{absent: true})
	}
	if errors.Is(err, errConflict) {
		header, err = "If-Match", write(condition{version: staleVersion})
	}
	switch {
	case errors.Is(err, errConflict):
		return "", nil
	case errors.Is(err, errUnconditional):
		return "does not implement " + header, nil
	case err == nil:
		return "ignores " + header, nil
	}
	return "", err
}
