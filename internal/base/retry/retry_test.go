package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"bundlectl.dev/internal/base/retry"
)

func TestNestedPoliciesDoNotMultiply(t *testing.T) {
	policy := retry.Policy{If: retry.Is(io.EOF), Attempts: 3}
	calls := 0
	err := policy.Do(t.Context(), func() error {
		return fmt.Errorf("outer: %w", policy.Do(t.Context(), func() error {
			calls++
			return io.EOF
		}))
	})
	if calls != 3 || !errors.Is(err, io.EOF) || err.Error() != "outer: EOF" {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

func TestAnOuterPolicyRetriesWhatTheInnerOneDoesNot(t *testing.T) {
	inner := retry.Policy{If: retry.Is(io.EOF), Attempts: 3}
	outer := retry.Policy{If: retry.Is(io.ErrClosedPipe), Attempts: 5}
	results := []error{io.EOF, io.ErrClosedPipe, io.EOF, io.EOF, nil}
	err := outer.Do(t.Context(), func() error {
		return inner.Do(t.Context(), func() error {
			next := results[0]
			results = results[1:]
			return next
		})
	})
	if err != nil || len(results) != 0 {
		t.Errorf("got %v with %v left", err, results)
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	err := retry.Policy{If: retry.Is(io.EOF), Delay: time.Hour}.Do(ctx, func() error {
		cancel(io.ErrClosedPipe)
		return io.EOF
	})
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	policy := retry.Policy{Delay: time.Second, MaxDelay: 5 * time.Second}
	for attempt, most := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 900: 5 * time.Second} {
		if got := policy.Backoff(attempt); got < most/2 || got > most {
			t.Errorf("attempt %d waits %s, want between %s and %s", attempt, got, most/2, most)
		}
	}
}
