package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/manifest"
)

var (
	// ErrFailed marks a hook that has failed.
	ErrFailed = errors.New("failed")
	// ErrRunning marks a hook that has not ended. The next run waits for it again.
	ErrRunning = errors.New("has not finished")
)

// attemptAnnotation names the attempt and the event for which an object was made.
const attemptAnnotation = "bundlectl.dev/hook-attempt"

const pollInterval = 250 * time.Millisecond

// Cluster is where hooks run.
type Cluster interface {
	// Get returns the object of a hook's name, or nil.
	Get(ctx context.Context, hook manifest.Object) (*unstructured.Unstructured, error)
	// Apply creates or updates a hook's object.
	Apply(ctx context.Context, hook manifest.Object) error
	// Delete removes an object, and waits until it is gone.
	Delete(ctx context.Context, live *unstructured.Unstructured) error
	// Check says how a Job or Pod is doing.
	Check(ctx context.Context, live *unstructured.Unstructured) health.Problem
	// Save stores the progress.
	Save(ctx context.Context) error
	// Now returns the cluster's time.
	Now() time.Time
}

// Runner runs the hooks of one add-on.
type Runner struct {
	Cluster
	Hooks    []manifest.Object
	Progress *Progress
	// Timeout bounds the wait for each hook.
	Timeout time.Duration
	// Started is told of each hook that is made, and Waiting of each that is waited for.
	Started, Waiting func(Event, manifest.Object)
}

// Run runs the hooks of the first pending event, and stops at one that fails.
func (r *Runner) Run(ctx context.Context) error {
	p := r.Progress
	if p.Failure != "" {
		return failure(p.Failure)
	}
	due := For(r.Hooks, p.Pending[0])
	for i, hook := range due {
		err := r.runHook(ctx, hook)
		if err == nil {
			continue
		}
		err = fmt.Errorf("the %s hook %s %w", p.Pending[0], hook, err)
		if errors.Is(err, ErrFailed) {
			p.Failure, p.FailedAt = err.Error(), r.Now()
			return errors.Join(err, r.Save(ctx), r.cleanUp(ctx, due[i:i+1], onFailure),
				r.cleanUp(ctx, due[:i], onSuccess))
		}
		return err
	}
	if err := r.cleanUp(ctx, due, onSuccess); err != nil {
		return err
	}
	p.Pending, p.Succeeded = p.Pending[1:], nil
	if len(due) == 0 {
		return nil
	}
	return r.Save(ctx)
}

// failure is a recorded [ErrFailed].
type failure string

func (f failure) Error() string { return string(f) }
func (f failure) Unwrap() error { return ErrFailed }

func (r *Runner) runHook(ctx context.Context, hook manifest.Object) error {
	p := r.Progress
	if slices.Contains(p.Succeeded, hook.String()) {
		return nil
	}
	if err := r.start(ctx, hook); err != nil {
		return fmt.Errorf("cannot be started: %w", err)
	}
	if !isTask(hook) {
		return nil
	}
	if err := r.wait(ctx, hook); err != nil {
		return err
	}
	p.Succeeded = append(p.Succeeded, hook.String())
	return r.Save(ctx)
}

func (r *Runner) attempt() string { return r.Progress.Attempt + "/" + string(r.Progress.Pending[0]) }

// start makes a hook's object, unless this attempt has done so.
func (r *Runner) start(ctx context.Context, hook manifest.Object) error {
	live, err := r.Get(ctx, hook)
	if err != nil || r.isCurrent(live) {
		return err
	}
	// Where Helm would fail on an earlier Job or Pod, it is replaced.
	if live != nil && (hasPolicy(hook, beforeCreation) || isTask(hook) || live.GetDeletionTimestamp() != nil) {
		if err := r.Delete(ctx, live); err != nil {
			return err
		}
	}
	marked := r.marked(hook)
	// A Job that cleaned itself up before it was seen to end could have ended either way.
	unstructured.RemoveNestedField(marked.Content, "spec", "ttlSecondsAfterFinished")
	if err := r.Apply(ctx, marked); err != nil {
		return err
	}
	r.Started(r.Progress.Pending[0], hook)
	if !isTask(hook) {
		return nil
	}
	r.Progress.Started = r.Now()
	return r.Save(ctx)
}

func (r *Runner) isCurrent(live *unstructured.Unstructured) bool {
	return live != nil && live.GetDeletionTimestamp() == nil && live.GetAnnotations()[attemptAnnotation] == r.attempt()
}

func (r *Runner) marked(hook manifest.Object) manifest.Object {
	content := runtime.DeepCopyJSON(hook.Content)
	_ = unstructured.SetNestedField(content, r.attempt(), "metadata", "annotations", attemptAnnotation)
	return manifest.Object{Content: content}
}

func (r *Runner) wait(ctx context.Context, hook manifest.Object) error {
	r.Waiting(r.Progress.Pending[0], hook)
	deadline := time.Now().Add(r.Timeout)
	for {
		problem := r.check(ctx, hook)
		switch {
		case problem.Reason == "":
			return nil
		case problem.Reason == health.ReasonFailed:
			return fmt.Errorf("%w: %s", ErrFailed, problem.Message)
		case time.Now().After(deadline):
			return fmt.Errorf("%w: %s", ErrRunning, problem.Message)
		}
		if err := retry.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// check finds no problem with a Job or Pod only once it has succeeded.
func (r *Runner) check(ctx context.Context, hook manifest.Object) health.Problem {
	live, err := r.Get(ctx, hook)
	if err != nil { // a hook may well interrupt the way to the server
		return health.Problem{Reason: health.ReasonUnreadable, Message: err.Error()}
	}
	if !r.isCurrent(live) {
		return health.Problem{Reason: health.ReasonFailed, Message: "it was deleted before it finished"}
	}
	problem := r.Check(ctx, live)
	phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
	if problem.Reason == "" && hook.Kind() == "Pod" && phase != "Succeeded" {
		return health.Problem{Reason: health.ReasonProgressing, Message: "it is still running"}
	}
	problem.Message = strings.TrimPrefix(problem.Message, hook.String()+": ")
	return problem
}

// cleanUp deletes the hooks that have a policy, the last first. A Job that stays gets its time to live.
func (r *Runner) cleanUp(ctx context.Context, ended []manifest.Object, policy string) error {
	for _, hook := range slices.Backward(ended) {
		if !hasPolicy(hook, policy) && hook.Get("spec", "ttlSecondsAfterFinished") == nil {
			continue
		}
		live, err := r.Get(ctx, hook)
		switch {
		case live == nil:
		case hasPolicy(hook, policy):
			err = r.Delete(ctx, live)
		case r.isCurrent(live):
			err = r.Apply(ctx, r.marked(hook))
		}
		if err != nil {
			return fmt.Errorf("clean up the hook %s: %w", hook, err)
		}
	}
	return nil
}
