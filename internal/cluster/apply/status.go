package apply

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/cluster/health"
)

// Status is the state of a cluster's add-ons.
type Status struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Healthy says whether every add-on is.
	Healthy bool          `json:"healthy"`
	Addons  []AddonStatus `json:"addons"`
}

// AddonStatus is the state of one add-on.
type AddonStatus struct {
	addon.Record
	// Operator marks an add-on that the operator manages.
	Operator bool `json:"operator,omitempty"`
	// Objects counts its objects.
	Objects int `json:"objects"`
	// Conditions holds the Healthy condition.
	Conditions []health.Condition `json:"conditions"`
}

// Status reports on the named add-ons. It waits up to timeout for them all to
// be healthy, or for one to fail.
func (c *Cluster) Status(
	ctx context.Context, names []string, timeout time.Duration, progress func(string),
) (*Status, error) {
	found, err := c.waitHealthy(ctx, names, timeout, progress)
	if err != nil {
		return nil, err
	}
	s := &Status{APIVersion: document.APIVersion, Kind: "Status", Healthy: true, Addons: []AddonStatus{}}
	for _, name := range names {
		inv, err := c.Inventory(ctx, name)
		if err != nil {
			return nil, err
		}
		chosen := AddonStatus{Record: addon.Record{Name: name}}
		if inv != nil {
			chosen = AddonStatus{Record: inv.Record, Operator: inv.Owner != nil, Objects: len(inv.Current())}
		}
		chosen.Conditions = []health.Condition{found[name]}
		s.Healthy = s.Healthy && found[name].Healthy()
		s.Addons = append(s.Addons, chosen)
	}
	return s, nil
}

// waitHealthy polls until each add-on has been healthy, one has failed, or the time is up.
func (c *Cluster) waitHealthy(
	ctx context.Context, names []string, timeout time.Duration, progress func(string),
) (found map[string]health.Condition, err error) {
	found = map[string]health.Condition{}
	var reported string
	_, ended := poll(ctx, timeout, func() (waiting string, _ error) {
		failed := false
		for _, name := range names {
			if found[name].Healthy() {
				continue
			}
			found[name], err = c.addonHealth(ctx, name, nil)
			if isTransient(err) { // an add-on, such as a network, may well interrupt the way to the server
				waiting = name + ": " + err.Error()
				break
			} else if err != nil {
				return "", err
			}
			if !found[name].Healthy() {
				failed = failed || found[name].Reason == health.ReasonFailed
				waiting = cmp.Or(waiting, name+": "+found[name].Message)
			}
		}
		if failed && err == nil {
			return "", nil
		}
		if timeout > 0 && progress != nil && waiting != "" && waiting != reported {
			reported = waiting
			progress("waiting for " + waiting)
		}
		return waiting, nil
	})
	return found, cmp.Or(ended, err)
}

// isTransient reports whether an error may go away by itself.
func isTransient(err error) bool {
	return errors.As(err, new(*net.OpError)) || errors.Is(err, io.EOF) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsInternalError(err) || apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err)
}

// addonHealth reads an add-on's objects. A set, which has none, is as healthy as
// its members; within names the sets that are being looked into.
func (c *Cluster) addonHealth(ctx context.Context, name string, within []string) (health.Condition, error) {
	inv, err := c.Inventory(ctx, name)
	switch {
	case err != nil:
		return health.Condition{}, err
	case inv == nil:
		return health.Unhealthy(health.ReasonNotInstalled, "it is not installed"), nil
	case inv.Applying != "":
		return health.Unhealthy(health.ReasonIncomplete, "the apply of "+inv.Applying+" has not finished"), nil
	}
	if entries := inv.Current(); len(entries) > 0 {
		problems, err := parallel.Map(ctx, entries, concurrency, func(ctx context.Context, e Entry) (health.Problem, error) {
			return c.objectHealth(ctx, e), nil
		})
		return health.Summarize(problems, "all objects are ready"), err
	}
	var problems []health.Problem
	for _, need := range inv.Requires {
		if slices.Contains(within, need.Name) {
			continue
		}
		member, err := c.addonHealth(ctx, need.Name, append(within, name))
		if err != nil {
			return health.Condition{}, err
		}
		if !member.Healthy() {
			problems = append(problems, health.Problem{Reason: member.Reason, Message: need.Name + ": " + member.Message})
		}
	}
	return health.Summarize(problems, "all members are healthy"), nil
}

func (c *Cluster) objectHealth(ctx context.Context, e Entry) health.Problem {
	live, err := c.get(ctx, e.Ref)
	switch {
	case err != nil:
		return health.Problem{Reason: health.ReasonUnreadable, Message: err.Error()}
	case e.Ran != "" && (live == nil || live.GetDeletionTimestamp() != nil):
		return health.Problem{} // a Job that cleaned itself up
	case live == nil:
		return health.Problem{Reason: health.ReasonMissing, Message: e.String() + " is missing"}
	}
	return health.Of(live)
}
