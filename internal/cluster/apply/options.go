package apply

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Options steer an apply or a delete. The zero value deletes no data and takes
// over nothing.
type Options struct {
	// DryRun changes nothing, and reports the server's diff.
	DryRun bool
	// Adopt takes over objects that kubectl or Helm installed.
	Adopt bool
	// Recreate deletes an object, to create it again, where an immutable field changes.
	Recreate bool
	// RerunJobs runs Jobs that have already run for this bundle.
	RerunJobs bool
	// NoHooks runs no hooks.
	NoHooks bool
	// RollbackOnFailure goes back to the last healthy version if a change fails. It
	// needs Wait or FailUnready.
	RollbackOnFailure bool
	// Prune removes the add-ons that the selection does not have.
	Prune bool
	// Force deletes an add-on that another requires, or that the operator manages.
	Force bool
	// Allow lets objects that hold data be deleted.
	Allow Allow

	// Wait waits until what was applied is healthy, or what was deleted is gone.
	Wait bool
	// Timeout bounds each wait. Zero is five minutes.
	Timeout time.Duration
	// FailUnready fails an add-on with ErrDependency at once, for a caller that
	// will come back, in place of waiting for its dependencies.
	FailUnready bool
	// Deadline is how long such a caller gives a change or a hook, and waits before it retries a hook.
	Deadline time.Duration
	// Snapshots stores what is needed to roll back, for an account that may not. Nil is the cluster itself.
	Snapshots *Cluster

	// Owner is the Addon on whose behalf the operator acts.
	Owner *metav1.OwnerReference
	// OptionName gives the caller's name for an option, such as "adopt" or
	// "delete-crds", for messages.
	OptionName func(option string) string
	// Progress is told what a wait is for.
	Progress func(string)
	// Done is given each add-on's result as soon as its objects are dealt with.
	Done func(*Result)

	// restoring is set in the run that rolls an add-on back.
	restoring *snapshot
}

// Allow names the kinds of object that hold data and may be deleted all the same.
type Allow struct {
	// CRDs allows CRDs to be deleted, and with them every resource of their kinds.
	CRDs bool `json:"crds,omitempty"`
	// Namespaces allows Namespaces to be deleted, and with them all that they hold.
	Namespaces bool `json:"namespaces,omitempty"`
	// Volumes allows volume claims and volumes to be deleted.
	Volumes bool `json:"volumes,omitempty"`
}
