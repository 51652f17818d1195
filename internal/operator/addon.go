package operator

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"bundlectl.dev/internal/addon/addonlist"
	"bundlectl.dev/internal/cluster/apply"
)

var groupVersion = schema.GroupVersion{Group: "bundlectl.dev", Version: "v1"}

// Addon asks the operator to keep the add-on of its name installed.
type Addon struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// Spec has the fields of an AddonList's item, and those that stand for flags.
type Spec struct {
	addonlist.Spec `json:",inline"`

	// Trust makes the operator accept only heads that are signed.
	Trust *Trust `json:"trust,omitempty"`
	// CredentialsSecret names a Secret, in the operator's namespace, that opens the catalog.
	CredentialsSecret string `json:"credentialsSecret,omitempty"`
	// PlainHTTP speaks HTTP to a registry.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// Interval is the time between two readings of the source: 5m unless given.
	Interval string `json:"interval,omitempty"`
	// Suspend stops all changes. Health is still reported.
	Suspend bool `json:"suspend,omitempty"`
	// Adopt takes over objects that kubectl or Helm installed.
	Adopt bool `json:"adopt,omitempty"`
	// Recreate deletes an object, to make it anew, where an immutable field changes.
	Recreate bool `json:"recreate,omitempty"`
	// Delete allows objects that hold data to be deleted once they are no longer wanted.
	Delete apply.Allow `json:"delete,omitzero"`
	// ServiceAccount is the NAMESPACE/NAME to act as, in place of the operator's own.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Protect refuses others' edits to the add-on's objects.
	Protect bool `json:"protect,omitempty"`
	// ProtectExcept names further users who may edit them.
	ProtectExcept []string `json:"protectExcept,omitempty"`
}

// Trust says which heads are accepted.
type Trust struct {
	// Secret names a Secret, in the operator's namespace, whose values are public keys.
	Secret string `json:"secret"`
	// Origin is the only origin accepted.
	Origin string `json:"origin,omitempty"`
	// MinSequence is the lowest sequence accepted.
	MinSequence uint64 `json:"minSequence,omitempty"`
	// AllowExpiredFor is how long past its expiry a head is accepted, such as 180d.
	AllowExpiredFor string `json:"allowExpiredFor,omitempty"`
}

// Status is what the operator last found.
type Status struct {
	// ObservedGeneration is the generation that this status is for.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Version and Digest are those of the installed bundle.
	Version string `json:"version,omitempty"`
	Digest  string `json:"digest,omitempty"`
	// Held says why that version stays although the channel's pick is older.
	Held string `json:"held,omitempty"`
	// Kubernetes is the cluster version that it was chosen for.
	Kubernetes string `json:"kubernetes,omitempty"`
	// Dependencies names the add-ons that were installed for it.
	Dependencies []string `json:"dependencies,omitempty"`
	// Sequence is the highest seen of the channel.
	Sequence uint64 `json:"sequence,omitempty"`
	// Sequences holds the highest for each origin, channel and set of trusted
	// keys. A head below it is refused.
	Sequences map[string]uint64 `json:"sequences,omitempty"`
	// RerunJobs is the value of that annotation which was last acted on.
	RerunJobs string `json:"rerunJobs,omitempty"`
	// Errors are those of the last attempt.
	Errors []string `json:"errors,omitempty"`
	// Warnings are those of the last resolution.
	Warnings []string `json:"warnings,omitempty"`
	// Conditions are Healthy and Synced.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// AddonList is the API server's list of Addons. It has nothing but its name in
// common with the file that `bundlectl apply -f` reads.
type AddonList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Addon `json:"items"`
}

// DeepCopyObject is part of runtime.Object.
func (a *Addon) DeepCopyObject() runtime.Object { return clone(a) }

// DeepCopyObject is part of runtime.Object.
func (l *AddonList) DeepCopyObject() runtime.Object { return clone(l) }

// clone copies through JSON, which these types came from. That is slower than
// generated code, and cannot fall behind them.
func clone[T any](value *T) *T {
	data, err := json.Marshal(value)
	out := new(T)
	if err == nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		panic(err)
	}
	return out
}

func (a *Addon) ownerReference() *metav1.OwnerReference {
	return &metav1.OwnerReference{APIVersion: groupVersion.String(), Kind: "Addon", Name: a.Name, UID: a.UID}
}
