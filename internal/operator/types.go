package operator

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The comments and markers in this file become the CRD's descriptions and rules.
//go:generate sh generate.sh

var groupVersion = schema.GroupVersion{Group: "bundlectl.dev", Version: "v1"}

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name=Healthy,type=string,JSONPath=`.status.conditions[?(@.type=="Healthy")].status`
// +kubebuilder:printcolumn:name=Sync,type=string,JSONPath=`.status.conditions[?(@.type=="Synced")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Healthy")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`

// Addon asks the operator to keep the add-on of its name installed.
type Addon struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// AddonList is the API server's list of Addons. It has only its name in common
// with the file that `bundlectl apply -f` reads.
type AddonList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Addon `json:"items"`
}

// +kubebuilder:object:generate=true

// Spec says where the add-on comes from (one of catalog, url, git, oci and
// configMap), how it is customised and how it is installed.
type Spec struct {
	Item `json:",inline"`

	// Accept only heads that are signed.
	Trust *Trust `json:"trust,omitempty"`
	// A Secret in the operator's namespace that opens the catalog. Its keys are
	// token, or username and password, or .dockerconfigjson, or AWS_ACCESS_KEY_ID
	// and AWS_SECRET_ACCESS_KEY; and ca.crt, tls.crt and tls.key.
	CredentialsSecret string `json:"credentialsSecret,omitempty"`
	// Use plain HTTP with a registry.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// How often the source is checked. The default is 5m.
	Interval string `json:"interval,omitempty"`
	// Stop all changes, and remove the protection. Health is still reported.
	Suspend bool `json:"suspend,omitempty"`
	// Take over objects that kubectl or Helm installed.
	Adopt bool `json:"adopt,omitempty"`
	// Delete an object and create it again when an immutable field changes.
	Recreate bool `json:"recreate,omitempty"`
	// Go back to the last healthy version when a change fails, and do not try that change again.
	RollbackOnFailure bool `json:"rollbackOnFailure,omitempty"`
	// How long a change, or a hook, may take before it counts as failed. The default is 10m.
	Timeout string `json:"timeout,omitempty"`
	// Run no hooks.
	NoHooks bool `json:"noHooks,omitempty"`
	// ConfigMaps in the operator's namespace whose keys are values for parameters. Keys
	// that no parameter has are ignored. A later ConfigMap wins, and parameters wins over all.
	ParametersFrom []ParameterSource `json:"parametersFrom,omitempty"`
	// Allow objects that hold data to be deleted once they are no longer wanted.
	// +optional
	Delete Delete `json:"delete,omitzero"`
	// The NAMESPACE/NAME to impersonate, such as the one that `bundlectl rbac` prints.
	// +kubebuilder:validation:Pattern=`^[a-z0-9-]+/[a-z0-9.-]+$`
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Deny others' edits to the add-on's objects. Needs Kubernetes 1.30.
	Protect bool `json:"protect,omitempty"`
	// Further users who may edit them.
	ProtectExcept []string `json:"protectExcept,omitempty"`
}

// ParameterSource names a ConfigMap.
type ParameterSource struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// Trust says which heads are accepted.
type Trust struct {
	// A Secret in the operator's namespace whose values are public keys.
	// +kubebuilder:validation:MinLength=1
	Secret string `json:"secret"`
	// The only origin accepted.
	Origin string `json:"origin,omitempty"`
	// The lowest sequence accepted.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740991
	MinSequence uint64 `json:"minSequence,omitempty"`
	// How long past its expiry a head is accepted, such as 180d.
	AllowExpiredFor string `json:"allowExpiredFor,omitempty"`
}

// Delete lists the kinds that hold data.
type Delete struct {
	// CRDs, and with them every resource of their kinds.
	CRDs bool `json:"crds,omitempty"`
	// Namespaces, and with them all that they hold.
	Namespaces bool `json:"namespaces,omitempty"`
	// Volume claims and volumes.
	Volumes bool `json:"volumes,omitempty"`
}

// +kubebuilder:object:generate=true

// Status is what the operator last found.
type Status struct {
	// The generation that this status is for.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The installed version.
	Version string `json:"version,omitempty"`
	// The digest of the installed bundle.
	Digest string `json:"digest,omitempty"`
	// Why that version stays although the channel's pick is older.
	Held string `json:"held,omitempty"`
	// Why the installed version is yanked, if it is.
	Yanked string `json:"yanked,omitempty"`
	// When the version, or the reason of the Healthy condition, last changed.
	Since *metav1.Time `json:"since,omitempty"`
	// The fields that another manager keeps changing, and the operator keeps setting back.
	Contested []string `json:"contested,omitempty"`
	// The cluster version that it was chosen for.
	Kubernetes string `json:"kubernetes,omitempty"`
	// The add-ons that were installed for it.
	Dependencies []string `json:"dependencies,omitempty"`
	// The highest sequence seen of the channel.
	Sequence uint64 `json:"sequence,omitempty"`
	// The highest sequence for each origin, channel and set of trusted keys. A head below it is refused.
	Sequences map[string]uint64 `json:"sequences,omitempty"`
	// The latest changes that each of those sequences includes. A head that lacks one is refused.
	Changes map[string][]Change `json:"changes,omitempty"`
	// The value of the annotation bundlectl.dev/rerun-jobs that was last acted on.
	RerunJobs string `json:"rerunJobs,omitempty"`
	// The errors of the last attempt.
	Errors []string `json:"errors,omitempty"`
	// The warnings of the last resolution.
	Warnings []string `json:"warnings,omitempty"`
	// Healthy is about what runs, and Synced about whether that is what the spec asks for.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Change identifies one write to a channel.
type Change struct {
	ID    string `json:"id"`
	Until uint64 `json:"until"`
}

func (a *Addon) ownerReference() *metav1.OwnerReference {
	return &metav1.OwnerReference{APIVersion: groupVersion.String(), Kind: "Addon", Name: a.Name, UID: a.UID}
}
