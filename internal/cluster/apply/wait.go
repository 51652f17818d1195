package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/manifest"
)

// waitForCRDs waits until CRDs are established, which takes seconds for a large one.
// An add-on that has pods and no custom resources is of no use until it is healthy, so it does without.
func (rel *release) waitForCRDs(ctx context.Context) error {
	hasPods := slices.ContainsFunc(rel.objects, (*object).isWorkload)
	if hasPods && len(rel.inStage(manifest.StageCustom)) == 0 {
		return nil
	}
	pending := filter(rel.objects, func(o *object) bool {
		return o.isCRD() && health.Of(cmp.Or(o.applied, o.live)).Reason != ""
	})
	return rel.waitForObjects(ctx, pending)
}

// waitForObjects waits until objects are healthy, or one has failed.
func (rel *release) waitForObjects(ctx context.Context, objects []*object) error {
	return parallel.Each(ctx, objects, concurrency, func(ctx context.Context, o *object) error {
		waiting, err := poll(ctx, rel.Timeout, func() (string, error) {
			problem := rel.objectHealth(ctx, Entry{Ref: o.Ref}, rel.inv.Changed)
			if problem.Reason == health.ReasonFailed {
				return "", errors.New(problem.Message)
			}
			return problem.Message, nil
		})
		if err == nil && waiting != "" {
			return fmt.Errorf("gave up after %s: %s", rel.Timeout, waiting)
		}
		return err
	})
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
