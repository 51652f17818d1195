// Package hooks runs the objects that carry Helm's hook annotations, as Helm does.
// It records its [Progress], so that a run which was killed can be resumed.
package hooks

import (
	"cmp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// Operation is what is being done to an add-on.
type Operation string

// The operations.
const (
	Install  Operation = "install"
	Upgrade  Operation = "upgrade"
	Rollback Operation = "rollback"
	Delete   Operation = "delete"
)

// Event is a moment at which hooks run, such as pre-install.
type Event string

// Pre is the event before the operation.
func (o Operation) Pre() Event { return Event("pre-" + o) }

// Post is the event after the operation.
func (o Operation) Post() Event { return Event("post-" + o) }

// IsPost reports whether the event comes after its operation.
func (e Event) IsPost() bool { return strings.HasPrefix(string(e), "post-") }

// CanRun reports whether a hook has an event that we know. Tests have none.
func CanRun(hook manifest.Object) bool { return RunsOn(hook, Install, Upgrade, Rollback, Delete) }

// RunsOn reports whether a hook runs before or after one of the operations.
func RunsOn(hook manifest.Object, operations ...Operation) bool {
	return slices.ContainsFunc(operations, func(o Operation) bool { return has(hook, o.Pre()) || has(hook, o.Post()) })
}

func has(hook manifest.Object, event Event) bool {
	return annotations(hook).RunsOn(string(event))
}

// For returns an event's hooks in the order in which they run: by weight, then by name, then by kind.
func For(all []manifest.Object, event Event) []manifest.Object {
	due := slices.DeleteFunc(slices.Clone(all), func(hook manifest.Object) bool { return !has(hook, event) })
	slices.SortStableFunc(due, func(a, b manifest.Object) int {
		return cmp.Or(cmp.Compare(annotations(a).Weight, annotations(b).Weight), cmp.Compare(a.Name(), b.Name()),
			cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Kind(), b.Kind()))
	})
	return due
}

// helmOrder is the order in which Helm installs kinds. Others come last.
var helmOrder = strings.Fields(`PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy
	PodDisruptionBudget ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim
	CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod
	ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress
	APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration`)

func rank(hook manifest.Object) int {
	if i := slices.Index(helmOrder, hook.Kind()); i >= 0 {
		return i
	}
	return len(helmOrder)
}

func annotations(hook manifest.Object) manifest.Hook {
	h, _ := hook.Hook()
	return h
}

// The delete policies.
const (
	beforeCreation = "before-hook-creation"
	onSuccess      = "hook-succeeded"
	onFailure      = "hook-failed"
)

func hasPolicy(hook manifest.Object, policy string) bool {
	return slices.Contains(annotations(hook).DeletePolicies, policy)
}

// isTask reports whether a hook runs to an end, which is waited for.
func isTask(hook manifest.Object) bool {
	return hook.Group() == "batch" && hook.Kind() == "Job" || hook.Group() == "" && hook.Kind() == "Pod"
}
