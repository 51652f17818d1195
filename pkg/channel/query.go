package channel

import (
	"errors"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// ErrNothingFits is wrapped by every error that means that the channel has no
// answer for a well-formed query.
var ErrNothingFits = errors.New("nothing fits")

// ErrNoKubernetes marks a [Query] that leaves out the cluster's version.
var ErrNoKubernetes = errors.New("the query has no Kubernetes version")

// ErrNotLoaded marks a call that needs an entry list that the [Channel] lacks.
var ErrNotLoaded = errors.New("not loaded")

// Query asks a channel which versions a cluster should run.
type Query struct {
	// Addons are solved together. A Version is a range or an exact version;
	// an empty one allows any.
	Addons []bundle.Requirement
	// Kubernetes is the cluster's version.
	Kubernetes kube.Version
	// Cluster is a stable id that places the cluster in staged rollouts.
	// Without one, only finished rollouts are seen.
	Cluster string
	// Installed holds the versions that the cluster runs, by add-on. A newer
	// version whose upgradeFrom does not allow the installed one is passed over.
	Installed map[string]string
	// Provided holds the add-ons that come from elsewhere, with their versions
	// ("" if unknown). They meet requirements, and are never picked.
	Provided map[string]string
	// Constraints bind an add-on only if something else selects it.
	Constraints []bundle.Requirement
}

// Resolution is the answer to a [Query].
type Resolution struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Channel    string `json:"channel"`
	Kubernetes string `json:"kubernetes"`
	// Addons is in install order.
	Addons   []Pick   `json:"addons"`
	Warnings []string `json:"warnings"`
	// HooksLeftOut names, by add-on, the hooks that only an installer runs: the
	// plain manifest lacks them.
	HooksLeftOut map[string][]string `json:"hooksLeftOut,omitempty"`
}

// Pick is one chosen bundle.
type Pick struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Ref is the bundle's OCI manifest.
	Ref
	// YAMLDigest is the digest of the bundle's manifest.yaml.
	YAMLDigest digest.Digest `json:"yamlDigest"`
}

// String spells the pick as NAME@VERSION.
func (p Pick) String() string { return p.Name + "@" + p.Version }
