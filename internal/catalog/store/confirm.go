package store

import (
	"context"
	"errors"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/bundle"
)

// confirm stores again those blobs that garbage collection has taken since they
// were put. It is for a writer that has just referred to them, from which moment
// package gc spares them.
func (t *Tree) confirm(ctx context.Context, blobs ...bundle.Blob) error {
	if _, safe := t.files.(OlderRemover); safe {
		return nil
	}
	return parallel.Each(ctx, blobs, 16, func(ctx context.Context, b bundle.Blob) error {
		_, err := t.Stat(ctx, "", b.Digest)
		if errors.Is(err, ErrNotFound) {
			return t.Put(ctx, "", b.Descriptor, Bytes(b.Data))
		}
		return err
	})
}
