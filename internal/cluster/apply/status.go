package apply

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/channel"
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
	// Failed is a change that has failed, and left this version in place.
	Failed *Failure `json:"failed,omitempty"`
	// Yanked says why the version has been withdrawn from its channel, where that could be asked.
	Yanked *channel.Yank `json:"yanked,omitempty"`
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
			chosen.Failed = inv.Failure()
		}
		chosen.Conditions = []health.Condition{found[name]}
		s.Healthy = s.Healthy && found[name].Healthy()
		s.Addons = append(s.Addons, chosen)
	}
	return s, nil
}

func (c *Cluster) waitHealthy(
	ctx context.Context, names []string, timeout time.Duration, progress func(string),
) (map[string]health.Condition, error) {
	check := func(ctx context.Context, name string) (health.Condition, error) { return c.addonHealth(ctx, name, nil) }
	return waitUntilHealthy(ctx, names, timeout, progress, check)
}

// waitUntilHealthy polls until each add-on has been healthy, one has failed, or the time is up.
func waitUntilHealthy(
	ctx context.Context, names []string, timeout time.Duration, progress func(string),
	check func(ctx context.Context, name string) (health.Condition, error),
) (found map[string]health.Condition, err error) {
	found = map[string]health.Condition{}
	reported := map[string]bool{}
	_, ended := poll(ctx, timeout, func() (waiting string, _ error) {
		failed := false
		for _, name := range names {
			if found[name].Healthy() {
				continue
			}
			found[name], err = check(ctx, name)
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
		if timeout > 0 && progress != nil && waiting != "" && !reported[waiting] {
			reported[waiting] = true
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
