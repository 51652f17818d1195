package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/cluster/health"
)

// addonHealth reads an add-on's objects. A set, which has none, is as healthy as
// its members; within names the sets that are being looked into.
func (c *Cluster) addonHealth(ctx context.Context, name string, within []string) (health.Condition, error) {
	inv, err := c.Inventory(ctx, name)
	switch {
	case err != nil:
		return health.Condition{}, err
	case inv == nil:
		return health.Unhealthy(health.ReasonNotInstalled, "it is not installed"), nil
	}
	found, err := c.entriesHealth(ctx, inv)
	p := inv.Hooks
	switch {
	case err != nil || found.Reason == health.ReasonFailed:
		return found, err
	case p != nil && p.Failure != "" && (inv.Version == "" || p.PostIsDue()):
		return health.Unhealthy(health.ReasonFailed, p.Failure), nil
	case inv.Applying != "":
		return health.Unhealthy(health.ReasonIncomplete, "the apply of "+inv.Applying+" has not finished"), nil
	case found.Healthy() && p.PostIsDue():
		return health.Unhealthy(health.ReasonProgressing, "its "+string(p.Pending[0])+" hooks have not finished"), nil
	case len(inv.Current()) > 0:
		return found, nil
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
			problems = append(problems,
				health.Problem{Reason: member.Reason, Message: need.Name + ": " + member.Message})
		}
	}
	return health.Summarize(problems, "all members are healthy"), nil
}

// entriesHealth looks at the objects alone.
func (c *Cluster) entriesHealth(ctx context.Context, inv *Inventory) (health.Condition, error) {
	problems, err := parallel.Map(ctx, inv.Current(), concurrency,
		func(ctx context.Context, e Entry) (health.Problem, error) {
			return c.objectHealth(ctx, e, inv.Changed), nil
		})
	return health.Summarize(problems, "all objects are ready"), err
}

func (c *Cluster) objectHealth(ctx context.Context, e Entry, changed time.Time) health.Problem {
	live, err := c.get(ctx, e.Ref)
	switch {
	case err != nil:
		return health.Problem{Reason: health.ReasonUnreadable, Message: err.Error()}
	case e.Ran != "" && (live == nil || live.GetDeletionTimestamp() != nil):
		return health.Problem{} // a Job that cleaned itself up
	case live == nil:
		return health.Problem{Reason: health.ReasonMissing, Message: e.String() + " is missing"}
	}
	return c.checker.Check(ctx, live, changed)
}

// replaceStuckPods deletes the pods of a failed rollout that keep a StatefulSet from making the next.
func (rel *release) replaceStuckPods(ctx context.Context) error {
	for _, o := range rel.objects {
		if !rel.changing || !o.is("apps", "StatefulSet") || o.live == nil {
			continue
		}
		var stuck []*corev1.Pod
		_, err := poll(ctx, min(rel.Timeout, 30*time.Second), func() (string, error) {
			live, err := rel.get(ctx, o.Ref)
			known := true
			if live != nil {
				stuck, known, err = rel.checker.StuckPods(ctx, live)
			}
			if known {
				return "", err
			}
			return "its controller", err
		})
		if err != nil {
			return err
		}
		for _, pod := range stuck {
			ref := Ref{"v1", "Pod", pod.Namespace, pod.Name}
			err := rel.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID})
			if client.IgnoreNotFound(err) != nil {
				warnf(ctx, "%s holds up the rollout of %s, and cannot be deleted: %v", ref, o, err)
				continue
			}
			reason := fmt.Sprintf("it held up the rollout of %s", o)
			rel.result.Changes = append(rel.result.Changes, Change{Ref: ref, Action: Deleted, Reason: reason})
		}
	}
	return nil
}
