// Package bundle is one version of one add-on as an OCI artifact: its name and
// version rules, its config, and how it is built, checked and archived. Where
// objects come from and where artifacts are kept is left to other packages.
package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// configKind is the kind of an artifact's config document.
const configKind = "BundleConfig"

// Requirement names an add-on that must be installed first.
type Requirement struct {
	// Name is the add-on's name.
	Name string `json:"name"`
	// Version is a version or range. Without it, any version will do.
	Version string `json:"version,omitempty" empty:"error"`
}

// String spells the requirement as NAME or NAME@RANGE.
func (r Requirement) String() string {
	if r.Version == "" {
		return r.Name
	}
	return r.Name + "@" + r.Version
}

// Metadata is what a publisher declares about a bundle.
type Metadata struct {
	// Name is the add-on's name.
	Name string `json:"name"`
	// Version is the add-on's semantic version.
	Version string `json:"version"`
	// Description says in a line what the add-on is.
	Description string `json:"description,omitempty"`
	// Kubernetes is the declared range of cluster versions.
	Kubernetes string `json:"kubernetes,omitempty"`
	// UpgradeFrom is the range of installed versions that may move straight to this one.
	UpgradeFrom string `json:"upgradeFrom,omitempty"`
	// Requires lists the add-ons that must be installed first.
	Requires []Requirement `json:"requires,omitempty"`
	// ExtraImages lists declared images, which scanning cannot see.
	ExtraImages []string `json:"extraImages,omitempty"`
	// NotImages lists what scanning takes for images, and is neither mirrored nor relocated.
	NotImages []string `json:"notImages,omitempty"`
	// OptionalFields lists the gated fields that a cluster may drop.
	OptionalFields []string `json:"optionalFields,omitempty"`
	// Variant is the part of the declared range that this bundle is offered on,
	// where its version has other manifests for other Kubernetes versions.
	Variant string `json:"variant,omitempty"`
	// Plan says how the objects differ from cluster to cluster. It is nil if they do not.
	Plan *Plan `json:"plan,omitempty"`
	// Provenance is absent where the source was local manifests alone.
	Provenance *Provenance `json:"provenance,omitempty"`
}

// Inference returns the options with which the bundle's range is inferred.
func (m Metadata) Inference() kube.Options { return kube.Options{OptionalFields: m.OptionalFields} }

// RewriteImages replaces each of the bundle's images in objects with to(image), in place.
func (m Metadata) RewriteImages(objects []manifest.Object, to func(ref string) string) {
	manifest.RewriteImages(objects, m.ExtraImages, func(ref string) string {
		if slices.Contains(m.NotImages, ref) {
			return ref
		}
		return to(ref)
	})
}

// Config is an artifact's config: the declared metadata, and facts about the
// manifest that would otherwise take a download to learn.
type Config struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata
	// Objects counts the objects in the manifest. A set has none.
	Objects int `json:"objects"`
	// Kinds lists the kinds used, as apiVersion/Kind.
	Kinds []string `json:"kinds,omitempty"`
	// Images lists the images found or declared, as the manifest spells them.
	Images []string `json:"images,omitempty"`
	// Provides lists the names of the CRDs in the manifest.
	Provides []string `json:"provides,omitempty"`
	// Serves lists what those CRDs serve, as group/version/Kind.
	Serves []string `json:"serves,omitempty"`
	// Needs lists the custom kinds used but not defined, as group/version/Kind.
	Needs []string `json:"needs,omitempty"`
	// YAMLDigest is the digest of manifest.yaml.
	YAMLDigest digest.Digest `json:"yamlDigest"`
}

// Same reports whether two configs describe the same objects and declared
// metadata, whichever releases of bundlectl packed them.
func (c Config) Same(o Config) bool {
	return c.YAMLDigest == o.YAMLDigest && c.Variant == o.Variant && c.Plan.Equal(o.Plan) &&
		c.Name == o.Name && c.Version == o.Version && c.Description == o.Description &&
		c.Kubernetes == o.Kubernetes && c.UpgradeFrom == o.UpgradeFrom &&
		slices.Equal(c.OptionalFields, o.OptionalFields) &&
		slices.Equal(c.Requires, o.Requires) && slices.Equal(c.ExtraImages, o.ExtraImages) && slices.Equal(c.NotImages, o.NotImages)
}

const maxDescriptionLength = 1024

// normalized checks the metadata and returns it in the one form that is
// stored, so that order and spacing shape no digest.
func (m Metadata) normalized() (Metadata, error) {
	err := CheckName(m.Name)
	if err != nil {
		return m, err
	}
	if m.Version, err = NormalizeVersion(m.Version); err != nil {
		return m, err
	}
	m.Description, m.Kubernetes, m.UpgradeFrom = oneLine(m.Description), oneLine(m.Kubernetes), oneLine(m.UpgradeFrom)
	if len(m.Description) > maxDescriptionLength {
		return m, fmt.Errorf("the description is %d bytes long, and the limit is %d", len(m.Description), maxDescriptionLength)
	}
	if _, err := kube.ParseRange(m.Kubernetes); err != nil {
		return m, err
	}
	if _, err := kube.ParseRange(m.Variant); err != nil {
		return m, fmt.Errorf("variant: %w", err)
	}
	if m.Plan, err = m.Plan.normalized(); err != nil {
		return m, err
	}
	if _, err := ParseConstraint(m.UpgradeFrom); err != nil {
		return m, fmt.Errorf("upgradeFrom: %w", err)
	}
	if m.Requires, err = normalizedRequirements(m.Name, m.Requires); err != nil {
		return m, err
	}
	m.OptionalFields = sortedSet(m.OptionalFields)
	m.ExtraImages, m.NotImages = sortedSet(m.ExtraImages), sortedSet(m.NotImages)
	for _, ref := range m.ExtraImages {
		if _, err := manifest.ParseImage(ref); err != nil {
			return m, err
		}
	}
	return m, nil
}

func normalizedRequirements(owner string, requires []Requirement) ([]Requirement, error) {
	var out []Requirement
	for _, r := range requires {
		if err := CheckName(r.Name); err != nil {
			return nil, fmt.Errorf("requires: %w", err)
		}
		if r.Name == owner {
			return nil, fmt.Errorf("%s requires itself: to limit which versions may upgrade to this one, use upgradeFrom", owner)
		}
		if _, err := ParseConstraint(r.Version); err != nil {
			return nil, fmt.Errorf("requires %s: %w", r.Name, err)
		}
		out = append(out, Requirement{Name: r.Name, Version: oneLine(r.Version)})
	}
	slices.SortStableFunc(out, func(a, b Requirement) int { return cmp.Compare(a.Name, b.Name) })
	out = slices.Compact(out)
	for i := 1; i < len(out); i++ {
		if out[i].Name == out[i-1].Name {
			return nil, fmt.Errorf("requires names %s twice (%q and %q): write one range that covers both", out[i].Name, out[i-1].Version, out[i].Version)
		}
	}
	return out, nil
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

func sortedSet(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
