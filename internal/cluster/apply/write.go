package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/manifest"
)

// appliedCache remembers the objects that an apply found as it wanted them, each by
// a hash of both sides. While neither changes, the next apply by this process
// need not ask the server again, which keeps the operator's rounds cheap.
type appliedCache map[manifest.ID]string

func (o *object) state() string {
	if o.live == nil {
		return ""
	}
	return hash([]any{o.want.Object, o.live.GetUID(), o.live.GetResourceVersion()})
}

func (rel *release) isCached(o *object) (state string, same bool) {
	last, _ := rel.appliedCache.Load(rel.addon.Name)
	before, _ := last.(appliedCache)
	state = before[o.ID()]
	return state, state != "" && state == o.state()
}

// write applies the objects, stage by stage.
func (rel *release) write(ctx context.Context) error {
	now := appliedCache{}
	for stage := range manifest.StageCount {
		var batch []*object
		for _, o := range rel.objects {
			if o.stage() != stage || o.isJob() || o.generate != nil {
				continue
			}
			if state, same := rel.isCached(o); same {
				now[o.ID()] = state
				rel.result.Unchanged++
			} else {
				batch = append(batch, o)
			}
		}
		if err := rel.writeStage(ctx, stage, batch, now); err != nil {
			return err
		}
	}
	rel.appliedCache.Store(rel.addon.Name, now)
	return nil
}

func (rel *release) writeStage(ctx context.Context, stage manifest.Stage, batch []*object, now appliedCache) error {
	if stage == manifest.StageCustom {
		if err := rel.waitForKinds(ctx, batch); err != nil {
			return err
		}
	}
	if err := rel.applyAll(ctx, batch, now); err != nil {
		return err
	}
	switch stage {
	case manifest.StageDefinitions:
		if err := rel.waitForCRDs(ctx); err != nil {
			return err
		}
		return rel.generateSecrets(ctx, now)
	case manifest.StageWorkloads:
		return rel.runJobs(ctx)
	}
	return nil
}

func (rel *release) applyAll(ctx context.Context, objects []*object, now appliedCache) error {
	type group struct {
		manager       string
		adopt, secret bool
	}
	var order []group
	groups, byID := map[group][]*unstructured.Unstructured{}, map[manifest.ID]*object{}
	for _, o := range objects {
		if o.recreate {
			if err := rel.deleteAndWait(ctx, o.live); err != nil {
				return err
			}
		} else if err := rel.switchStrategy(ctx, o); err != nil {
			return err
		}
		adopt := o.adopt && !o.recreate
		g := group{rel.managerOf(o), adopt, adopt && o.isSecret()}
		if groups[g] == nil {
			order = append(order, g)
		}
		groups[g], byID[o.ID()] = append(groups[g], o.want.DeepCopy()), o
	}
	for _, g := range order {
		opts := ssa.DefaultApplyOptions()
		opts.Cleanup.FieldManagers = []ssa.FieldManager{strategyManager}
		if g.adopt {
			opts.Cleanup.Annotations = installerAnnotations
		}
		if g.adopt && !g.secret { // a Secret's keys may be all that opens a disk or a database
			opts.Cleanup.FieldManagers = append(opts.Cleanup.FieldManagers, installers...)
		}
		manager := ssa.NewResourceManager(rel.client, nil, ssa.Owner{Field: g.manager})
		manager.SetConcurrency(concurrency)
		changes, err := manager.ApplyAll(ctx, groups[g], opts)
		if err != nil {
			return err
		}
		for i, change := range changes.Entries { // ApplyAll sorted the group to match
			o := byID[refOf(groups[g][i]).ID()]
			if change.Action == ssa.UnchangedAction {
				now[o.ID()] = o.state()
				rel.result.Unchanged++
			} else if !o.reported {
				o.reported = true
				rel.result.add(o.Ref, o.action())
			}
		}
	}
	return nil
}

// action is what a write does to the object.
func (o *object) action() Action {
	switch {
	case o.live == nil:
		return Created
	case o.recreate:
		return Recreated
	case o.adopt:
		return Adopted
	}
	return Configured
}

func (rel *release) waitForCRDs(ctx context.Context) error {
	for _, o := range rel.objects {
		if !o.isCRD() || o.live != nil && health.Of(o.live).Reason == "" {
			continue
		}
		waiting, err := poll(ctx, rel.Timeout, func() (string, error) {
			problem := rel.objectHealth(ctx, Entry{Ref: o.Ref})
			if problem.Reason == health.ReasonFailed || problem.Reason == health.ReasonUnreadable {
				return "", errors.New(problem.Message)
			}
			return problem.Message, nil
		})
		if err != nil {
			return err
		} else if waiting != "" {
			return fmt.Errorf("gave up after %s: %s", rel.Timeout, waiting)
		}
	}
	return nil
}

// waitForKinds waits for discovery, which learns of a CRD, or of a new version of
// one, a moment after it is established.
func (rel *release) waitForKinds(ctx context.Context, objects []*object) error {
	for _, o := range objects {
		timeout := min(rel.Timeout, 15*time.Second)
		if rel.servedByAddon(o) {
			timeout = rel.Timeout
		}
		waiting, err := poll(ctx, timeout, func() (string, error) {
			if _, err := rel.client.RESTMapper().RESTMapping(o.kind().GroupKind(), o.kind().Version); err != nil {
				return err.Error(), nil
			}
			return "", nil
		})
		if err != nil {
			return err
		} else if waiting != "" {
			return fmt.Errorf("the cluster does not serve %s %s, which %s needs: %s", o.APIVersion, o.Kind, o, waiting)
		}
	}
	return nil
}
