package addonlist

import (
	"context"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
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
	// Held says why this version stays although the channel's pick is older.
	Held string `json:"held,omitempty"`
}

// Meets reports whether the add-on's version is one that a requirement allows.
// One that declares no version is taken at the user's word.
func (r Record) Meets(need bundle.Requirement) bool { return meets(r.Version, need) }

// Addon is an add-on that is ready to apply.
type Addon struct {
	Record
	// Bundle is the bundle as it was published. It is nil for an add-on that is
	// held at a version which the catalog no longer has, and must be left as it is.
	Bundle *bundle.Bundle
	// Objects are its objects, customised, in apply order.
	Objects []manifest.Object
	// Secrets are to be generated in the cluster. Each has its namespace.
	Secrets []Secret
	// Reads names the ConfigMaps that the bundle was read from.
	Reads []manifest.ID
}

// Selection is what a list comes to on one cluster.
type Selection struct {
	// Addons is in install order.
	Addons []*Addon
	// Off names the add-ons that are switched off.
	Off []string
	// Heads are the heads of the channels that were read.
	Heads []*channel.Head
	// Warnings are for the user to read.
	Warnings []string
}

// Installed tells what a cluster has.
type Installed interface {
	// Record returns an add-on's record, or nil if it is not installed.
	Record(ctx context.Context, name string) (*Record, error)
	// Records returns the records of all add-ons, or none if they may not be listed.
	Records(ctx context.Context) ([]Record, error)
}
