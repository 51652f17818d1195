package apply

import (
	"slices"

	"bundlectl.dev/internal/cluster/health"
)

// Report says what an apply or a delete did, or with a dry run would do.
type Report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// DryRun marks a report of what would be done.
	DryRun bool `json:"dryRun,omitempty"`
	// Addons are in the order in which they were dealt with.
	Addons []*Result `json:"addons"`
}

// Result is what happened to one add-on.
type Result struct {
	// Name is the add-on's name.
	Name string `json:"name"`
	// Version is the version applied. It is absent for a delete.
	Version string `json:"version,omitempty"`
	// Previous is the version that was installed before.
	Previous string `json:"previous,omitempty"`
	// Changes lists the objects that were touched, or kept though no longer wanted.
	Changes []Change `json:"changes"`
	// Unchanged counts the other objects.
	Unchanged int `json:"unchanged"`
	// Warnings are ours and the API server's.
	Warnings []string `json:"warnings,omitempty"`
	// Error says why the add-on was not finished.
	Error string `json:"error,omitempty"`
	// Health is given where the run waited for it.
	Health *health.Condition `json:"health,omitempty"`

	// Err is Error with its cause.
	Err error `json:"-"`
}

// Action is what was done to an object.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Adopted    Action = "adopted"
	Recreated  Action = "recreated"
	Deleted    Action = "deleted"
	Kept       Action = "kept"
	Orphaned   Action = "orphaned"
	Ran        Action = "ran"
)

// Change is one action on one object.
type Change struct {
	Ref
	// Action is created, configured, adopted, recreated, deleted, kept, orphaned or, for a hook, ran.
	Action Action `json:"action"`
	// Reason says why an object was kept or orphaned, or its pods restart.
	Reason string `json:"reason,omitempty"`
	// Diff is, in a dry run, a unified diff from the object to what the server
	// would make of it. The values of Secrets are masked.
	Diff string `json:"diff,omitempty"`
	// OnlyLabels marks, in a dry run, an adoption that changes nothing but labels and installers' annotations.
	OnlyLabels bool `json:"onlyLabels,omitempty"`
	// Reverted lists the values of other field managers that were replaced.
	Reverted []Drift `json:"reverted,omitempty"`
}

// Drift is a field that somebody else had changed.
type Drift struct {
	// Path is the field, as ignoreFields takes it.
	Path string `json:"path"`
	// Manager is the field manager that had set it.
	Manager string `json:"manager"`
}

// Changed reports whether any object was touched.
func (r *Result) Changed() bool {
	return slices.ContainsFunc(r.Changes, func(c Change) bool { return c.Action != Kept && c.Action != Orphaned })
}

func (r *Result) add(ref Ref, action Action) {
	r.Changes = append(r.Changes, Change{Ref: ref, Action: action})
}

func (r *Result) fail(err error) {
	if err != nil && r.Err == nil {
		r.Err, r.Error = err, err.Error()
	}
}
