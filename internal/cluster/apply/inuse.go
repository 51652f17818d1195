package apply

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/manifest"
)

// inUse says why a dropped object is not deleted yet, or returns "".
type inUse func(live *unstructured.Unstructured) (reason string, err error)

const untilHealthy = "it stays until the add-on is healthy"

// usedUntilHealthy holds back all that can wait, for a run that goes on to wait for health.
func (rel *release) usedUntilHealthy(live *unstructured.Unstructured) (string, error) {
	if rel.blocksSuccessor(live) {
		return "", nil
	}
	return untilHealthy, nil
}

// usedByPods holds back what running pods refer to and, while a rollout is
// under way, what old pods need without naming it.
func (rel *release) usedByPods(ctx context.Context) inUse {
	look := sync.OnceValues(func() (*rollout, error) { return rel.readRollout(ctx) })
	return func(live *unstructured.Unstructured) (string, error) {
		ref := refOf(live)
		if rel.blocksSuccessor(live) || !ref.isPodInput() && !ref.servesPods() {
			return "", nil
		}
		r, err := look()
		switch {
		case err != nil:
			return "", err
		case r.underWay && (ref.servesPods() || r.podsUnknown):
			return "the old pods may need it; an apply after the rollout deletes it", nil
		}
		for _, pod := range r.pods {
			if slices.ContainsFunc(inputsOf(pod.Spec), func(in podInput) bool { return in.in(pod.Namespace) == ref.ID() }) {
				return "the pod " + pod.Name + " uses it; a later apply deletes it", nil
			}
		}
		return "", nil
	}
}

func (r Ref) isPodInput() bool { return r.isSecret() || r.is("", "ConfigMap") || r.isVolume() }

func (r Ref) servesPods() bool {
	return r.isWorkload() || r.isCRD() || r.stage() == manifest.StageAccess || r.is("", "Service") ||
		r.is("networking.k8s.io", "NetworkPolicy") || r.kind().Group == "rbac.authorization.k8s.io"
}

// blocksSuccessor reports whether a dropped object holds what its replacement may need to start.
func (rel *release) blocksSuccessor(live *unstructured.Unstructured) bool {
	if !refOf(live).isWorkload() {
		return false
	}
	spec := workloadOf(live).Spec.Template.Spec
	hasHostPort := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 })
	}
	hasClaim := func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }
	repels := spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil &&
		len(spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	return spec.HostNetwork || repels || slices.ContainsFunc(spec.Containers, hasHostPort) ||
		slices.ContainsFunc(spec.Volumes, hasClaim)
}

// rollout is the state of an add-on's pods after its objects were written.
type rollout struct {
	// underWay is set if a workload is not yet healthy, and pods of the add-on run.
	underWay bool
	// pods are those in the add-on's namespaces that outlast this run.
	pods []corev1.Pod
	// podsUnknown is set where the account may not list them.
	podsUnknown bool
}

func (rel *release) readRollout(ctx context.Context) (*rollout, error) {
	var current, dropped []*workload
	unhealthy := false
	for _, o := range filter(rel.objects, func(o *object) bool { return o.isWorkload() }) {
		live, err := rel.get(ctx, o.Ref)
		if err != nil {
			return nil, err
		}
		unhealthy = unhealthy || live == nil || health.Of(live).Reason != ""
		current = append(current, workloadOf(o.want))
	}
	for _, live := range rel.dropped {
		if refOf(live).isWorkload() {
			dropped = append(dropped, workloadOf(live))
		}
	}
	r := &rollout{}
	for _, namespace := range rel.podNamespaces() {
		pods, err := rel.listPods(ctx, namespace)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		r.pods, r.podsUnknown = append(r.pods, pods...), r.podsUnknown || err != nil
	}
	r.underWay = unhealthy && (r.podsUnknown || slices.ContainsFunc(r.pods, podOf(slices.Concat(current, dropped))))
	if !r.underWay { // so the dropped workloads go now
		r.pods = slices.DeleteFunc(r.pods, func(pod corev1.Pod) bool { return podOf(dropped)(pod) && !podOf(current)(pod) })
	}
	return r, nil
}

// podNamespaces returns those of the add-on's workloads, and of what it drops that a pod could use.
func (rel *release) podNamespaces() (namespaces []string) {
	for _, e := range rel.inv.Objects {
		if e.Namespace != "" && (e.isWorkload() || e.isPodInput() && rel.byID[e.ID()] == nil) {
			namespaces = append(namespaces, e.Namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

func podOf(workloads []*workload) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool {
		return slices.ContainsFunc(workloads, func(w *workload) bool { return w.selects(pod) })
	}
}
