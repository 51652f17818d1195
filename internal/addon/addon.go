package addon

import (
	"bytes"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// Unversioned is the version of a direct reference that declares none.
const Unversioned = "0.0.0"

// Record is what a cluster remembers of the choice of an add-on.
type Record struct {
	// Name is the add-on's name.
	Name string `json:"name"`
	// Version is the bundle's version.
	Version string `json:"version,omitempty"`
	// Digest and Size are those of the bundle's OCI manifest.
	Digest digest.Digest `json:"digest,omitempty"`
	Size   int64         `json:"size,omitempty"`
	// YAMLDigest is the digest of the bundle's manifest, before it was customised.
	YAMLDigest digest.Digest `json:"yamlDigest,omitempty"`
	// Catalog and Channel are where it was chosen. Both are empty for a direct reference.
	Catalog string `json:"catalog,omitempty"`
	Channel string `json:"channel,omitempty"`
	// Source is the direct reference.
	Source string `json:"source,omitempty"`
	// Requires lists the add-ons that it depends on.
	Requires []bundle.Requirement `json:"requires,omitempty"`
	// Implied marks an add-on that nobody named, but another requires.
	Implied bool `json:"implied,omitempty"`
	// Customised marks one that was moved, labelled, patched or given secrets.
	Customised bool `json:"customised,omitempty"`
	// ImageRegistry is where its images were relocated to.
	ImageRegistry string `json:"imageRegistry,omitempty"`
	// Parameters holds the values that it was given.
	Parameters map[string]string `json:"parameters,omitempty"`
	// Inputs is a hash of all that its install plan was carried out with.
	Inputs string `json:"inputs,omitempty"`
	// Upgraded says that its install plan was carried out as an upgrade.
	Upgraded bool `json:"upgraded,omitempty"`
	// Verified says that it was chosen from a signed channel, with a trusted key.
	Verified bool `json:"verified,omitempty"`
	// Held says why this version stays although the channel's pick is older.
	Held string `json:"held,omitempty"`
}

// Meets reports whether the add-on's version is one that a requirement allows.
// One that declares no version is taken at the user's word.
func (r Record) Meets(need bundle.Requirement) bool {
	constraint, err := bundle.ParseConstraint(need.Version)
	return r.Version == Unversioned || err == nil && constraint.Allows(r.Version)
}

// Pick returns the bundle that the record names.
func (r Record) Pick() channel.Pick {
	ref := channel.Ref{Digest: r.Digest, Size: r.Size}
	return channel.Pick{Name: r.Name, Version: r.Version, Ref: ref, YAMLDigest: r.YAMLDigest}
}

// Addon is an add-on that is ready to apply.
type Addon struct {
	Record
	// Bundle is the bundle as it was published. It is nil for an add-on that is
	// held at a version which the catalog no longer has, and must be left as it is.
	Bundle *bundle.Bundle
	// Objects are its objects, customised, in apply order. They are nil where
	// there is no installer and the published manifest will do.
	Objects []manifest.Object
	// Hooks are for an installer to run, and are not among its Objects. One may
	// have the ID of an object or of another hook.
	Hooks []manifest.Object
	// HooksLeftOut names the hooks that only an installer gets.
	HooksLeftOut []string
	// Ignore lists the fields that are set when their object is created, and then left alone.
	Ignore []manifest.Field
	// Alternatives are, for a [Review], the forms that it takes under other conditions.
	Alternatives []*Addon
	// Secrets are to be generated in the cluster. Each has its namespace.
	Secrets []Secret
	// Reads names the ConfigMaps that the bundle was read from.
	Reads []manifest.ID
}

// Manifest returns the add-on's objects as YAML.
func (a *Addon) Manifest() []byte {
	if a.Objects == nil && a.Bundle != nil {
		return a.Bundle.YAML
	}
	return manifest.Encode(a.Objects)
}

// Repack returns a bundle of the add-on as it is customised.
func (a *Addon) Repack() (*bundle.Bundle, error) {
	if bytes.Equal(a.Manifest(), a.Bundle.YAML) {
		return a.Bundle, nil
	}
	return bundle.New(a.Bundle.Config.Metadata, a.Objects, bundle.Options{})
}

// Selection is what a request comes to on one cluster.
type Selection struct {
	// Channel is the channel of the add-ons that name none.
	Channel string
	// Addons is in install order.
	Addons []*Addon
	// Off names the add-ons that are switched off.
	Off []string
	// Kept lists the required add-ons that the cluster has, and that stay as they are.
	Kept []Record
	// Yanked holds, by add-on, the reason why its selected version is yanked.
	Yanked map[string]string
	// Heads are the heads of the channels that were read.
	Heads []*channel.Head
	// Warnings are for the user to read.
	Warnings []string
}

// Resolution returns the selection as a channel's answer is reported.
func (s *Selection) Resolution(kubernetes kube.Version) *channel.Resolution {
	r := &channel.Resolution{
		APIVersion: document.APIVersion, Kind: "Resolution", Channel: s.Channel, Kubernetes: kubernetes.String(),
		Addons: []channel.Pick{}, Warnings: append([]string{}, s.Warnings...), HooksLeftOut: map[string][]string{},
	}
	for _, a := range s.Addons {
		r.Addons = append(r.Addons, a.Pick())
		if len(a.HooksLeftOut) > 0 {
			r.HooksLeftOut[a.Name] = a.HooksLeftOut
		}
	}
	return r
}
