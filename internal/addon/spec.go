package addon

import "bundlectl.dev/pkg/bundle"

// Spec says where an add-on comes from and how it is customised. An item has
// one source: a catalog, or one of path, url, git, oci and configMap.
type Spec struct {
	// Enabled is true unless given. An add-on that is switched off is removed.
	Enabled *bool `json:"enabled,omitempty" empty:"error"`
	// Version is a range, or an exact version, which pins the add-on.
	Version string `json:"version,omitempty" empty:"error"`
	// Catalog is the catalog to choose from.
	Catalog string `json:"catalog,omitempty" empty:"error"`
	// Channel is the channel to follow.
	Channel string `json:"channel,omitempty" empty:"error"`
	// URL is the https address of a manifest or a packed bundle.
	URL string `json:"url,omitempty" empty:"error"`
	// Digest is the SHA-256 that the bytes at URL must have.
	Digest string `json:"digest,omitempty" empty:"error"`
	// Git is a source in a git repository.
	Git *Git `json:"git,omitempty" empty:"error"`
	// OCI is a bundle in a registry: oci://HOST/PATH:TAG or oci://HOST/PATH@DIGEST.
	OCI string `json:"oci,omitempty" empty:"error"`
	// ConfigMap is a bundle that `render --format configmap` put in the cluster.
	ConfigMap *ConfigMapRef `json:"configMap,omitempty" empty:"null"`
	// Requires names add-ons to wait for, beside those that the bundle names.
	Requires []bundle.Requirement `json:"requires,omitempty"`

	// Parameters gives values to the parameters that the bundle declares.
	Parameters map[string]string `json:"parameters,omitempty" empty:"null"`
	// Namespace moves the add-on to this namespace.
	Namespace string `json:"namespace,omitempty" empty:"error"`
	// Labels are added to every object, but not to pod templates or selectors.
	Labels map[string]string `json:"labels,omitempty"`
	// ImageRegistry rewrites every image reference to HOST/PATH, where `mirror --images` puts them.
	ImageRegistry string `json:"imageRegistry,omitempty" empty:"error"`
	// Patches are applied in order.
	Patches []Patch `json:"patches,omitempty"`
	// Secrets are generated in the cluster once, and kept across upgrades.
	Secrets []Secret `json:"secrets,omitempty"`
	// IgnoreFields lists the fields that an upgrade or a repair leaves as it finds them.
	IgnoreFields []IgnoredFields `json:"ignoreFields,omitempty"`
}

// Patch changes the objects that it matches, of which there must be some.
type Patch struct {
	// Patch is a strategic-merge patch, or a JSON patch (a list of operations), as YAML or JSON text.
	Patch string `json:"patch,omitempty"`
	// Path is a file that holds the patch.
	Path string `json:"path,omitempty"`
	// Target chooses the objects. A strategic-merge patch without one matches
	// the object that it names.
	Target *Target `json:"target,omitempty" empty:"error"`
}

// Target chooses objects as a kustomize patch's target does: all that is given
// must match, and all but the selectors are regular expressions over the whole value.
type Target struct {
	// Group is the API group.
	Group string `json:"group,omitempty" empty:"null"`
	// Version is the API version, without the group.
	Version string `json:"version,omitempty" empty:"error"`
	// Kind is the object's kind.
	Kind string `json:"kind,omitempty" empty:"error"`
	// Name is the object's name.
	Name string `json:"name,omitempty" empty:"error"`
	// Namespace is the object's namespace, before or after a move.
	Namespace string `json:"namespace,omitempty" empty:"error"`
	// LabelSelector is a selector such as app=web,tier!=cache.
	LabelSelector string `json:"labelSelector,omitempty" empty:"error"`
	// AnnotationSelector is such a selector over annotations.
	AnnotationSelector string `json:"annotationSelector,omitempty" empty:"error"`
}

// Git names a file or directory in a repository.
type Git struct {
	// URL is the repository, as `git clone` takes it.
	URL string `json:"url"`
	// Ref is a branch, tag or full commit hash. The default is the repository's HEAD.
	Ref string `json:"ref,omitempty" empty:"error"`
	// Path is the source within the repository. The default is its top.
	Path string `json:"path,omitempty" empty:"error"`
}

// ConfigMapRef names a bundle that is kept in ConfigMaps.
type ConfigMapRef struct {
	// Namespace is kube-system unless given.
	Namespace string `json:"namespace,omitempty" empty:"error"`
	// Name is the first ConfigMap's name: bundlectl.bundle.ADDON unless given.
	Name string `json:"name,omitempty" empty:"error"`
}

// IgnoredFields names fields that are set when their object is created, and then left to others.
type IgnoredFields struct {
	// Target chooses the objects.
	Target Target `json:"target" empty:"error"`
	// Paths are JSON pointers, in which a list's item is an index, name=NAME or *.
	Paths []string `json:"paths" empty:"error"`
}

// Generated secrets are declared in an item as in a bundle's install plan.
type (
	Secret      = bundle.Secret
	Random      = bundle.Random
	Certificate = bundle.Certificate
)

// Off reports whether the add-on is switched off.
func (s Spec) Off() bool { return s.Enabled != nil && !*s.Enabled }

// Customised reports whether applying the add-on by its name alone would undo something.
func (s Spec) Customised() bool {
	return s.Namespace != "" || len(s.Labels)+len(s.Patches)+len(s.Secrets)+len(s.IgnoreFields) > 0
}
