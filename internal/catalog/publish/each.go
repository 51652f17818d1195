package publish

import (
	"context"
	"errors"
	"slices"

	"bundlectl.dev/internal/base/parallel"
)

// each runs do for every item, a few at a time, and reports every failure.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	errs, err := parallel.Map(ctx, items, 8, func(ctx context.Context, item T) (failure, _ error) { return do(ctx, item), nil })
	if err != nil {
		return err
	}
	// One cause, such as a wrong password, fails them all alike.
	return errors.Join(slices.CompactFunc(errs, func(a, b error) bool { return a != nil && b != nil && a.Error() == b.Error() })...)
}
