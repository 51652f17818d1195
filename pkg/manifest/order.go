package manifest

import (
	"cmp"
	"slices"
)

// Stage is a run of the apply order whose objects can be sent together.
type Stage int

// Installers apply the stages in this order, and delete in the reverse.
const (
	// StageDefinitions holds Namespaces and CRDs.
	StageDefinitions Stage = iota
	// StageAccess holds what the server looks up when it admits a binding or a pod.
	StageAccess
	// StageWorkloads holds the other built-in kinds.
	StageWorkloads
	// StageCustom holds custom resources.
	StageCustom
	// StageAdmission holds what can intercept requests, and would fail them until its backend runs.
	StageAdmission
	// StageCount is the number of stages.
	StageCount
)

// stages puts what is referred to before what refers to it. The empty kind stands
// for all others. The order is part of every yamlDigest.
var stages = [StageCount][]string{
	StageDefinitions: {"Namespace", "CustomResourceDefinition"},
	StageAccess: {
		"PriorityClass", "RuntimeClass", "StorageClass", "CSIDriver", "IngressClass", "PodSecurityPolicy",
		"ResourceQuota", "LimitRange", "NetworkPolicy", "ServiceAccount", "ClusterRole", "Role",
	},
	StageWorkloads: {
		"ClusterRoleBinding", "RoleBinding",
		"Secret", "ConfigMap", "PersistentVolume", "PersistentVolumeClaim", "Service",
		"DaemonSet", "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Pod", "Job", "CronJob",
	},
	StageCustom: {""},
	StageAdmission: {
		"APIService",
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
		"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
	},
}

var applyOrder = slices.Concat(stages[:]...)

// Stage returns the stage in which an installer sends the object.
func (id ID) Stage() Stage {
	if isCustomGroup(id.Group) {
		return StageCustom
	}
	stage := slices.IndexFunc(stages[:], func(kinds []string) bool { return slices.Contains(kinds, id.Kind) })
	if stage < 0 || id.Kind == "APIService" { // custom resources may be served through it
		return StageWorkloads
	}
	return Stage(stage)
}

// Compare orders objects as a manifest lists them.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.rank(), other.rank()), id.compareNames(other))
}

func (id ID) rank() int {
	if i := slices.Index(applyOrder, id.Kind); i >= 0 && !isCustomGroup(id.Group) {
		return i
	}
	return slices.Index(applyOrder, "")
}

func (id ID) compareNames(other ID) int {
	return cmp.Or(cmp.Compare(id.Group, other.Group), cmp.Compare(id.Kind, other.Kind),
		cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Name, other.Name))
}
