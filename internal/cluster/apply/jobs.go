package apply

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/cluster/health"
)

const (
	// runAnnotation names the bundle for which a Job was made, as [Entry.Ran] does.
	runAnnotation = "bundlectl.dev/run"
	// specAnnotation is a hash of the spec with which it was made.
	specAnnotation = "bundlectl.dev/spec"
)

// bundleID tells bundles apart even where a direct reference keeps its version.
func (rel *release) bundleID() string {
	return fmt.Sprintf("%s %.19s", rel.addon.Version, rel.addon.YAMLDigest)
}

// mustRun reports whether a Job must be made, in place of any that is there. It
// runs once for each bundle, however soon it is cleaned up.
func (rel *release) mustRun(job *object) bool {
	switch {
	case rel.RerunJobs:
		return true
	case job.live == nil:
		entry := rel.inv.entry(job.ID())
		return entry == nil || entry.Ran != rel.bundleID()
	case job.adopt:
		return false // it has run for what is being adopted
	case job.live.GetAnnotations()[runAnnotation] != rel.bundleID():
		return true
	}
	// One that has not succeeded, perhaps for want of an image, takes a new patch.
	made := job.live.GetAnnotations()[specAnnotation]
	return made != "" && made != hash(job.want.Object["spec"]) && health.Of(job.live).Reason != ""
}

func (rel *release) runJobs(ctx context.Context) error {
	for _, job := range rel.objects {
		if !job.isJob() {
			continue
		}
		setMeta(job.want, "annotations", runAnnotation, rel.bundleID())
		var err error
		switch {
		case rel.mustRun(job):
			setMeta(job.want, "annotations", specAnnotation, hash(job.want.Object["spec"]))
			job.recreate, job.upToDate = job.live != nil, false
			err = rel.applyAll(ctx, []*object{job})
		case job.live != nil:
			err = rel.patchMetadata(ctx, job)
		default:
			rel.result.Unchanged++
		}
		if err != nil {
			return err
		}
		// Recorded at once: a Job may be gone seconds later.
		rel.inv.entry(job.ID()).Ran = rel.bundleID()
		if err := rel.save(ctx); err != nil {
			return err
		}
	}
	return nil
}

// patchMetadata brings the labels, annotations and owner of a Job that has run up to date.
func (rel *release) patchMetadata(ctx context.Context, job *object) error {
	metadata := metadataPatch(job)
	if len(metadata) == 0 {
		rel.result.Unchanged++
		return nil
	}
	body, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return err
	}
	err = rel.admit(ctx, func() error {
		return rel.client.Patch(ctx, job.live, client.RawPatch(types.MergePatchType, body), client.FieldOwner(patchManager))
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("update %s: %w", job, err)
	}
	rel.result.add(job.Ref, job.action())
	return nil
}

func metadataPatch(o *object) map[string]any {
	patch := map[string]any{}
	for _, field := range []string{"labels", "annotations"} {
		wanted, _, _ := unstructured.NestedStringMap(o.want.Object, "metadata", field)
		live, _, _ := unstructured.NestedStringMap(o.live.Object, "metadata", field)
		changes := map[string]any{}
		for key, value := range wanted {
			if there, ok := live[key]; !ok || there != value {
				changes[key] = value
			}
		}
		if field == "annotations" && live[ownerAnnotation] != wanted[ownerAnnotation] {
			patch["ownerReferences"] = o.want.GetOwnerReferences()
			if wanted[ownerAnnotation] == "" {
				changes[ownerAnnotation] = nil
			}
		}
		if len(changes) > 0 {
			patch[field] = changes
		}
	}
	return patch
}
