package channel

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// EntryList holds the versions of one add-on in a channel.
type EntryList struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// Entries is sorted newest first.
	Entries []Entry `json:"entries"`

	// Raw is the document as it is stored.
	Raw []byte `json:"-"`
}

// Entry is all that is needed to choose a bundle without opening it.
type Entry struct {
	Version string `json:"version"`
	// Ref is the bundle's OCI manifest.
	Ref
	// YAMLDigest is the digest of the bundle's manifest.yaml.
	YAMLDigest  digest.Digest `json:"yamlDigest"`
	Description string        `json:"description,omitempty"`
	// Set marks a bundle that has requirements and no objects.
	Set bool `json:"set,omitempty"`
	Fit
	Requires []bundle.Requirement `json:"requires,omitempty"`
	// UpgradeFrom is the range of installed versions that may move straight to this one.
	UpgradeFrom string `json:"upgradeFrom,omitempty"`
	// Serves lists the custom kinds that the bundle's CRDs serve, as group/version/Kind.
	Serves []string `json:"serves,omitempty"`
	// Needs lists the custom kinds that the bundle uses and does not define.
	Needs []string `json:"needs,omitempty"`
	// OptionalAPIs lists the custom APIs that the install plan uses where they are served.
	OptionalAPIs []string `json:"optionalAPIs,omitempty"`
	// NeedsInstaller marks a bundle that does not work without its install plan.
	NeedsInstaller bool `json:"needsInstaller,omitempty"`
	// RequiredParameters names the parameters that have no default.
	RequiredParameters []string `json:"requiredParameters,omitempty"`
	// HooksLeftOut names the hooks that are in the install plan and not in manifest.yaml.
	HooksLeftOut []string `json:"hooksLeftOut,omitempty"`
	// Yanked is set on a version that is no longer picked.
	Yanked *Yank `json:"yanked,omitempty"`
	// Rollout is the percentage of clusters that are offered this version.
	// It is absent once all are.
	Rollout *int `json:"rollout,omitempty"`
	// Halt is set on a rollout that was stopped, which is then at 0.
	Halt *Halt `json:"halt,omitempty"`
	// Critical names fields that a reader must know in order to pick this entry.
	Critical []string `json:"critical,omitempty"`
}

// Fit says on which Kubernetes versions a bundle runs, and why.
type Fit struct {
	// Kubernetes is the range on which the bundle is offered: what is declared,
	// less what Limits rule out, and for a variant only its own part of that.
	Kubernetes kube.Range `json:"kubernetes"`
	// Declared is the bundle's own range, or the one that replaced it in this channel.
	Declared string `json:"declared,omitempty"`
	// Limits are the APIs and fields that narrow the declared range.
	Limits []kube.Limit `json:"limits,omitempty"`
	// Dropped are the hints and optional fields that some of those releases drop.
	Dropped []kube.Limit `json:"dropped,omitempty"`
	// FeatureGates are those that the channel's clusters are said to have on.
	FeatureGates []string `json:"featureGates,omitempty"`
	// SetIn names the channel that replaced the range, or that it was promoted from.
	SetIn string `json:"setIn,omitempty"`
	// Variant is the range that a variant was rendered for, and Runs the one that
	// it works on. Both are absent from other entries; see [Fit.RunsOn].
	Variant string     `json:"variant,omitempty"`
	Runs    kube.Range `json:"runs,omitempty"`
}

// OfferedOn reports whether the bundle is for a cluster's Kubernetes version. Of
// variants that divide a minor, the minor alone gets that of its first patch, as from Helm.
func (f Fit) OfferedOn(cluster kube.Version) bool {
	if f.Variant != "" && cluster.Patch == kube.AnyPatch && f.Runs.Contains(cluster) {
		cluster.Patch = 0
	}
	return f.Kubernetes.Contains(cluster)
}

// RunsOn returns the releases that the bundle works on. A variant is offered on
// only a part of them.
func (f Fit) RunsOn() kube.Range {
	if f.Variant != "" {
		return f.Runs
	}
	return f.Kubernetes
}

// Static reports whether the bundle works from its manifest.yaml alone. One that
// does not has no static manifest and no moving tag.
func (e *Entry) Static() bool { return !e.NeedsInstaller && len(e.RequiredParameters) == 0 }

// ParseEntryList reads an entry list.
func ParseEntryList(data []byte) (*EntryList, error) {
	l := &EntryList{Raw: data}
	if err := decode(data, "EntryList", l); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *EntryList) check() error {
	if err := bundle.CheckName(l.Name); err != nil {
		return err
	}
	for i := range l.Entries {
		e := &l.Entries[i]
		if err := e.Check(); err != nil {
			return fmt.Errorf("%s: %w", l.Name, err)
		}
		if i > 0 && bundle.CompareVersions(l.Entries[i-1].Version, e.Version) <= 0 {
			return fmt.Errorf("%s: version %s is out of order", l.Name, e.Version)
		}
	}
	return nil
}

// Check reports why the entry cannot stand in a channel.
func (e *Entry) Check() error {
	if err := checkVersion(e.Version); err != nil {
		return err
	}
	if e.Rollout != nil && (*e.Rollout < 0 || *e.Rollout > 100) {
		return fmt.Errorf("version %s is rolled out to %d%%", e.Version, *e.Rollout)
	}
	for _, r := range e.Requires {
		if err := bundle.CheckName(r.Name); err != nil {
			return fmt.Errorf("version %s requires: %w", e.Version, err)
		}
	}
	if err := (Ref{e.YAMLDigest, 1}).check(); err != nil {
		return err
	}
	return e.check()
}

func checkVersion(version string) error {
	if normal, err := bundle.NormalizeVersion(version); err != nil || normal != version {
		return fmt.Errorf("%q is not a normalised version", version)
	}
	return nil
}

// unknownFields returns the critical fields that this release does not know. An entry
// that has any must not be picked.
func (e *Entry) unknownFields() []string {
	var unknown []string
	for _, field := range e.Critical {
		if !slices.Contains(entryFields(), field) {
			unknown = append(unknown, field)
		}
	}
	return unknown
}

var entryFields = sync.OnceValue(func() (names []string) {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[Entry]()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
})

// Pick returns the entry as a resolution names it.
func (e *Entry) Pick(addon string) Pick {
	return Pick{Name: addon, Version: e.Version, Ref: e.Ref, YAMLDigest: e.YAMLDigest}
}
