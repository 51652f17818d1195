// Package parallel runs steps side by side.
package parallel

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
)

// Each does something to every item, at most limit at a time. The first error
// cancels the rest, and is returned once they have ended.
func Each[T any](ctx context.Context, items []T, limit int, do func(context.Context, T) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		if inner.Err() != nil {
			break
		}
		group.Go(func() error { return do(inner, item) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// Map is like [Each], and returns the results in the order of the items.
func Map[T, R any](ctx context.Context, items []T, limit int, do func(context.Context, T) (R, error)) ([]R, error) {
	results, indexes := make([]R, len(items)), make([]int, len(items))
	for i := range indexes {
		indexes[i] = i
	}
	err := Each(ctx, indexes, limit, func(ctx context.Context, i int) (err error) {
		results[i], err = do(ctx, items[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// Try is like [Map], but one item's error does not stop the others: each has its own.
func Try[T, R any](items []T, limit int, do func(T) (R, error)) ([]R, []error) {
	results, errs := make([]R, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i], errs[i] = do(item)
			return nil
		})
	}
	_ = group.Wait()
	return results, errs
}

// All runs different steps at once, as [Each] would.
func All(ctx context.Context, steps ...func(context.Context) error) error {
	return Each(ctx, steps, len(steps), func(ctx context.Context, step func(context.Context) error) error { return step(ctx) })
}
