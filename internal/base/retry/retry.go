// Package retry repeats a step that failed for a reason that may pass. Policies
// nest without multiplying: an error that has used up one policy's attempts is
// not retried by the policies around it.
package retry

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

// Policy says which errors are retried, how often and how soon.
type Policy struct {
	// If reports whether an error is worth another attempt.
	If func(error) bool
	// Attempts limits how often the step runs. With zero, only the context does.
	Attempts int
	// Delay is the longest wait before the second attempt. It doubles with each
	// further one, up to MaxDelay if that is greater.
	Delay, MaxDelay time.Duration
}

// Is returns a condition that holds for errors that match any of the targets.
func Is(targets ...error) func(error) bool {
	return func(err error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
}

// Do runs step until it succeeds or the policy gives up, and returns its last
// error. If the context ends during a wait, it returns the context's cause.
func (p Policy) Do(ctx context.Context, step func() error) error {
	for attempt := 1; ; attempt++ {
		err := step()
		if err == nil || errors.As(err, new(finalError)) || !p.If(err) {
			return err
		}
		if attempt == p.Attempts {
			return Final(err)
		}
		asked, _ := errors.AsType[delayedError](err)
		if err := Sleep(ctx, max(p.Backoff(attempt), asked.delay)); err != nil {
			return err
		}
	}
}

// Backoff returns how long to wait after an attempt, counted from 1. The waits
// vary at random, so that rivals fall out of step.
func (p Policy) Backoff(attempt int) time.Duration {
	d := min(p.Delay<<min(attempt-1, 16), max(p.MaxDelay, p.Delay))
	return d/2 + rand.N(d/2+1)
}

// Final marks an error that no policy is to retry. It reads and matches as err does.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// After marks an error that is not to be retried sooner than after a delay.
func After(err error, delay time.Duration) error { return delayedError{err, delay} }

type delayedError struct {
	error
	delay time.Duration
}

func (e delayedError) Unwrap() error { return e.error }

// Sleep waits for a time, or until the context ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return context.Cause(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
