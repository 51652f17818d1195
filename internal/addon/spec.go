package addon

import "bundlectl.dev/pkg/bundle"

// Spec says where an add-on comes from and how it is customised. An item has
// one source: a catalog, or one of path, url, git, oci and configMap.
type Spec struct {
	// Enabled is true unless given. An add-on that is switched off is removed.
	Enabled *bool `json:"enabled,omitempty"`
	// Version is a range, or an exact version, which pins the add-on.
	Version string `json:"version,omitempty"`
	// Catalog is the catalog to choose from.
	Catalog string `json:"catalog,omitempty"`
	// Channel is the channel to follow.
	Channel string `json:"channel,omitempty"`
	// URL is the https address of a manifest or a packed bundle.
	URL string `json:"url,omitempty"`
	// Digest is the SHA-256 that the bytes at URL must have.
	Digest string `json:"digest,omitempty"`
	// Git is a source in a git repository.
	Git *Git `json:"git,omitempty"`
	// OCI is a bundle in a registry: oci://HOST/PATH:TAG or oci://HOST/PATH@DIGEST.
	OCI string `json:"oci,omitempty"`
	// ConfigMap is a bundle that `render --format configmap` put in the cluster.
	ConfigMap *ConfigMapRef `json:"configMap,omitempty"`
	// Requires names add-ons to wait for, beside those that the bundle names.
	Requires []bundle.Requirement `json:"requires,omitempty"`

	// Namespace moves the add-on to this namespace.
	Namespace string `json:"namespace,omitempty"`
	// Labels are added to every object, but not to pod templates or selectors.
	Labels map[string]string `json:"labels,omitempty"`
	// ImageRegistry moves every image to HOST/PATH, where `mirror --images` puts them.
	ImageRegistry string `json:"imageRegistry,omitempty"`
	// Patches are applied in order.
	Patches []Patch `json:"patches,omitempty"`
	// Secrets are generated in the cluster once, and kept across upgrades.
	Secrets []Secret `json:"secrets,omitempty"`
}

// Patch changes the objects that it matches, of which there must be some.
type Patch struct {
	// Patch is a strategic-merge patch, or a JSON patch (a list of operations), as YAML or JSON text.
	Patch string `json:"patch,omitempty"`
	// Path is a file that holds the patch.
	Path string `json:"path,omitempty"`
	// Target chooses the objects. A strategic-merge patch without one matches
	// the object that it names.
	Target *Target `json:"target,omitempty"`
}

// Target chooses objects as a kustomize patch's target does: all that is given
// must match, and all but the selectors are regular expressions over the whole value.
type Target struct {
	// Group is the API group.
	Group string `json:"group,omitempty"`
	// Version is the API version, without the group.
	Version string `json:"version,omitempty"`
	// Kind is the object's kind.
	Kind string `json:"kind,omitempty"`
	// Name is the object's name.
	Name string `json:"name,omitempty"`
	// Namespace is the object's namespace, before or after a move.
	Namespace string `json:"namespace,omitempty"`
	// LabelSelector is a selector such as app=web,tier!=cache.
	LabelSelector string `json:"labelSelector,omitempty"`
	// AnnotationSelector is such a selector over annotations.
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// Git names a file or directory in a repository.
type Git struct {
	// URL is the repository, as `git clone` takes it.
	URL string `json:"url"`
	// Ref is a branch, tag or full commit hash. The default is the repository's HEAD.
	Ref string `json:"ref,omitempty"`
	// Path is the source within the repository. The default is its top.
	Path string `json:"path,omitempty"`
}

// ConfigMapRef names a bundle that is kept in ConfigMaps.
type ConfigMapRef struct {
	// Namespace is kube-system unless given.
	Namespace string `json:"namespace,omitempty"`
	// Name is the first ConfigMap's name: bundlectl.bundle.ADDON unless given.
	Name string `json:"name,omitempty"`
}

// Secret declares a Secret whose values are made in the cluster.
type Secret struct {
	// Name is the Secret's name.
	Name string `json:"name"`
	// Namespace is that of the add-on's workloads unless given.
	Namespace string `json:"namespace,omitempty"`
	// Random lists keys that get random letters and digits.
	Random []Random `json:"random,omitempty"`
	// Certificate fills ca.crt, tls.crt and tls.key.
	Certificate *Certificate `json:"certificate,omitempty"`
}

// Random is one random value.
type Random struct {
	// Key is the value's key in the Secret.
	Key string `json:"key"`
	// Length is the number of characters: 32 unless given.
	Length int `json:"length,omitempty"`
}

// Certificate is a serving certificate, signed by a CA that is made for it.
type Certificate struct {
	// Service is a Service in the Secret's namespace. The certificate gets its
	// names, and webhooks and APIServices that call it get the CA.
	Service string `json:"service,omitempty"`
	// DNSNames are further names.
	DNSNames []string `json:"dnsNames,omitempty"`
	// ValidFor is a duration such as 365d. The default is ten years.
	ValidFor string `json:"validFor,omitempty"`
}

// Off reports whether the add-on is switched off.
func (s Spec) Off() bool { return s.Enabled != nil && !*s.Enabled }

// Customised reports whether applying the add-on by its name alone would undo something.
func (s Spec) Customised() bool {
	return s.Namespace != "" || len(s.Labels)+len(s.Patches)+len(s.Secrets) > 0
}
