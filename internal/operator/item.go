package operator

import (
	"encoding/json"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"bundlectl.dev/internal/addon"
)

// +kubebuilder:object:generate=true

// Item holds the fields that an Addon shares with a list's item: all that name
// no local file. They are declared apart, since clusters store them.
type Item struct {
	// The default is true. An add-on that is switched off is removed.
	Enabled *bool `json:"enabled,omitempty"`
	// A range, or an exact version, which pins the add-on.
	Version string `json:"version,omitempty"`
	// The catalog to choose from: an oci://, s3://, gs:// or https:// address.
	Catalog string `json:"catalog,omitempty"`
	// The channel to follow. The default is stable.
	Channel string `json:"channel,omitempty"`
	// The https address of a manifest or a packed bundle.
	URL string `json:"url,omitempty"`
	// The SHA-256 that the bytes at url must have.
	Digest string `json:"digest,omitempty"`
	// A source in a git repository. The operator's image must have git.
	Git *Git `json:"git,omitempty"`
	// A bundle in a registry: oci://HOST/PATH:TAG or oci://HOST/PATH@DIGEST.
	OCI string `json:"oci,omitempty"`
	// A bundle that `bundlectl render --format configmap` put in the cluster.
	ConfigMap *ConfigMapRef `json:"configMap,omitempty"`
	// Add-ons to wait for, beside those that the bundle names.
	Requires []Requirement `json:"requires,omitempty"`
	// Values for the parameters that the bundle declares: strings, integers or booleans.
	Parameters map[string]apiextensionsv1.JSON `json:"parameters,omitempty"`
	// Move the add-on to this namespace.
	Namespace string `json:"namespace,omitempty"`
	// Labels for every object, but not for pod templates or selectors.
	Labels map[string]string `json:"labels,omitempty"`
	// Rewrite every image reference to this HOST/PATH.
	ImageRegistry string `json:"imageRegistry,omitempty"`
	// Patches, applied in order. One that matches nothing is an error.
	Patches []Patch `json:"patches,omitempty"`
	// Secrets that are generated in the cluster once, and kept across upgrades.
	Secrets []Secret `json:"secrets,omitempty"`
	// Fields that are set when their object is created, and then left to others.
	IgnoreFields []IgnoredFields `json:"ignoreFields,omitempty"`
}

// listSpec converts by way of JSON, in which the two types are the same but for their parameters.
func (i Item) listSpec() (spec addon.Spec, err error) {
	for name, value := range i.Parameters {
		text := string(value.Raw)
		switch {
		case text == "" || text[0] == '{' || text[0] == '[':
			return spec, fmt.Errorf("parameters.%s must be a string, an integer or a boolean", name)
		case text[0] == '"':
			_ = json.Unmarshal(value.Raw, &text) // the server has checked it
		}
		if spec.Parameters == nil {
			spec.Parameters = map[string]string{}
		}
		spec.Parameters[name] = text
	}
	i.Parameters = nil
	data, err := json.Marshal(i)
	if err != nil {
		return spec, err
	}
	err = json.Unmarshal(data, &spec)
	return spec, err
}

// Git names a file or directory in a repository.
type Git struct {
	// The repository.
	URL string `json:"url"`
	// A branch, tag or full commit hash.
	Ref string `json:"ref,omitempty"`
	// The source within the repository.
	Path string `json:"path,omitempty"`
}

// ConfigMapRef names a bundle that is kept in ConfigMaps.
type ConfigMapRef struct {
	// The default is kube-system.
	Namespace string `json:"namespace,omitempty"`
	// The default is bundlectl.bundle.ADDON.
	Name string `json:"name,omitempty"`
}

// Requirement names an add-on, and optionally a range of its versions.
type Requirement struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
}

// +kubebuilder:object:generate=true

// Patch changes some of the add-on's objects.
type Patch struct {
	// A strategic-merge patch or a JSON patch, as YAML or JSON text.
	Patch  string  `json:"patch,omitempty"`
	Target *Target `json:"target,omitempty"`
}

// +kubebuilder:object:generate=true

// IgnoredFields names fields of some of the add-on's objects.
type IgnoredFields struct {
	Target Target `json:"target"`
	// JSON pointers, in which a list's item is an index, name=NAME or *.
	// +kubebuilder:validation:MinItems=1
	Paths []string `json:"paths"`
}

// Target selects objects as kustomize does.
type Target struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// +kubebuilder:object:generate=true

// Secret declares a Secret whose values are generated in the cluster.
type Secret struct {
	Name string `json:"name"`
	// The default is the namespace of the add-on's workloads.
	Namespace string `json:"namespace,omitempty"`
	// Keys that get random letters and digits.
	Random []Random `json:"random,omitempty"`
	// Fills ca.crt, tls.crt and tls.key.
	Certificate *Certificate `json:"certificate,omitempty"`
}

// Random is one random value.
type Random struct {
	Key string `json:"key"`
	// The default is 32.
	// +kubebuilder:validation:Minimum=8
	// +kubebuilder:validation:Maximum=4096
	Length int `json:"length,omitempty"`
	// The characters to choose from. The default is letters and digits.
	Alphabet string `json:"alphabet,omitempty"`
	// base64 encodes the characters, and uuid gives a UUID in their place.
	Format string `json:"format,omitempty"`
}

// +kubebuilder:object:generate=true

// Certificate is a serving certificate. Unless it says otherwise, a CA is made for it.
type Certificate struct {
	// The Service that it is for. Webhooks and APIServices that call it get the CA.
	Service  string   `json:"service,omitempty"`
	DNSNames []string `json:"dnsNames,omitempty"`
	// A duration such as 365d. The default is ten years.
	ValidFor string `json:"validFor,omitempty"`
	// The default is the Secret's name.
	CommonName  string   `json:"commonName,omitempty"`
	IPAddresses []string `json:"ipAddresses,omitempty"`
	// Make it a self-signed CA, which other Secrets may name as their issuer.
	IsCA       bool `json:"isCA,omitempty"`
	SelfSigned bool `json:"selfSigned,omitempty"`
	// The generated Secret, listed before this one, whose CA signs it.
	Issuer string `json:"issuer,omitempty"`
	// The default is tls.crt.
	CertKey string `json:"certKey,omitempty"`
	// The default is tls.key.
	KeyKey string `json:"keyKey,omitempty"`
	// The default is ca.crt.
	CAKey string `json:"caKey,omitempty"`
}
