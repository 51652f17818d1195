package publish

import (
	"context"
	"errors"
	"slices"

	"bundlectl.dev/internal/base/parallel"
)

// mapEach runs do for every item, a few at a time, and reports every failure.
func mapEach[T, R any](ctx context.Context, items []T, do func(context.Context, T) (R, error)) ([]R, error) {
	results, errs := parallel.Try(items, 8, func(item T) (R, error) { return do(ctx, item) })
	// One cause, such as a wrong password, fails them all alike.
	alike := func(a, b error) bool { return a != nil && b != nil && a.Error() == b.Error() }
	return results, errors.Join(slices.CompactFunc(errs, alike)...)
}

// each is mapEach with no results.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	_, err := mapEach(ctx, items, func(ctx context.Context, item T) (struct{}, error) {
		return struct{}{}, do(ctx, item)
	})
	return err
}
