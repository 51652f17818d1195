// Package diff compares two bundles for a reviewer: first what could hurt, and
// then each object. It compares manifests with each other, never with a
// cluster, and leaves printing to its callers.
package diff

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// Side is one of the two things compared.
type Side struct {
	// Label is what the user called it.
	Label  string
	Bundle *bundle.Bundle
	// Kubernetes is its effective range.
	Kubernetes kube.Range
}

// Report is how two bundles differ.
type Report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	From       string `json:"from"`
	To         string `json:"to"`
	// Immutable lists the changes that an API server will refuse to make in place.
	Immutable []Refusal `json:"immutable"`
	// CRDVersions lists the custom resource versions that are no longer served.
	CRDVersions []LostVersion `json:"crdVersionsRemoved"`
	// Gained and Lost are the RBAC permissions that only one side has.
	Gained []Grant `json:"rbacGained"`
	Lost   []Grant `json:"rbacLost"`
	// Images pairs each image that went with the one that took its place.
	Images []Change `json:"images"`
	// Kubernetes is set if the effective range changed.
	Kubernetes *Change `json:"kubernetes,omitempty"`
	// Requires lists changed requirements.
	Requires []Change `json:"requires"`
	// UpgradeFrom is set if that range changed.
	UpgradeFrom *Change `json:"upgradeFrom,omitempty"`
	// Objects lists those that differ, in apply order, and then those removed.
	Objects []ObjectChange `json:"objects"`
	// Unchanged counts the other objects.
	Unchanged int      `json:"unchanged"`
	Warnings  []string `json:"warnings"`
}

// Change is a value before and after. One side is empty if it came or went.
type Change struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// ObjectChange is an object that differs.
type ObjectChange struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Change is added, removed or changed.
	Change string `json:"change"`
	// Hunks hold the lines of its YAML that differ. A Secret's values are hidden.
	Hunks []Hunk `json:"hunks"`
}

// The values of [ObjectChange.Change].
const (
	Added   = "added"
	Removed = "removed"
	Changed = "changed"
)

func (c ObjectChange) String() string {
	return manifest.ID{Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}.String()
}

// Count returns how many objects had one kind of change.
func (r *Report) Count(change string) (n int) {
	for _, o := range r.Objects {
		if o.Change == change {
			n++
		}
	}
	return n
}

// Same reports whether nothing differs but the name, version and description.
func (r *Report) Same() bool {
	return len(r.Objects)+len(r.Images)+len(r.Requires) == 0 && r.Kubernetes == nil && r.UpgradeFrom == nil
}

// Compare says what changes in going from one side to the other.
func Compare(from, to Side) (*Report, error) {
	before, err := from.Bundle.Objects()
	if err != nil {
		return nil, err
	}
	after, err := to.Bundle.Objects()
	if err != nil {
		return nil, err
	}
	old, next := from.Bundle.Config, to.Bundle.Config
	r := &Report{
		APIVersion: document.APIVersion, Kind: "Diff", From: from.Label, To: to.Label,
		Immutable: []Refusal{}, CRDVersions: []LostVersion{}, Objects: []ObjectChange{}, Warnings: []string{},
		Images:      pairUp(old.Images, next.Images, repository, imageName),
		Kubernetes:  changeOf(from.Kubernetes.String(), to.Kubernetes.String()),
		Requires:    pairUp(requirements(old), requirements(next), addonName),
		UpgradeFrom: changeOf(old.UpgradeFrom, next.UpgradeFrom),
	}
	had, has := accessOf(before), accessOf(after)
	r.Gained, r.Lost = has.beyond(had), had.beyond(has)
	if had.cut || has.cut {
		r.Warnings = append(r.Warnings, tooManyGrants)
	}
	r.compareObjects(before, after)
	return r, nil
}

func (r *Report) compareObjects(before, after []manifest.Object) {
	unmatched := make(map[manifest.ID]manifest.Object, len(before))
	for _, o := range before {
		unmatched[kube.StoredID(o)] = o
	}
	add := func(change string, named, old, next manifest.Object) {
		r.Objects = append(r.Objects,
			ObjectChange{named.Kind(), named.Namespace(), named.Name(), change, hunks(old, next)})
		r.CRDVersions = append(r.CRDVersions, lostVersions(old, next)...)
	}
	for _, next := range after {
		old, existed := unmatched[kube.StoredID(next)]
		delete(unmatched, kube.StoredID(next))
		switch {
		case !existed:
			add(Added, next, old, next)
		case reflect.DeepEqual(old.Content, next.Content):
			r.Unchanged++
		default:
			r.Immutable = append(r.Immutable, refusals(old, next)...)
			add(Changed, next, old, next)
		}
	}
	for _, old := range before {
		if _, gone := unmatched[kube.StoredID(old)]; gone {
			add(Removed, old, old, manifest.Object{})
		}
	}
}

func changeOf(from, to string) *Change {
	if from == to {
		return nil
	}
	return &Change{from, to}
}

// pairUp matches what went with what came by each key in turn, the exact value
// first.
func pairUp(before, after []string, keys ...func(string) string) []Change {
	changes := []Change{}
	for _, key := range slices.Insert(keys, 0, func(s string) string { return s }) {
		waiting := map[string][]string{}
		for _, old := range before {
			waiting[key(old)] = append(waiting[key(old)], old)
		}
		paired := map[string]bool{}
		after = slices.DeleteFunc(slices.Clone(after), func(next string) bool {
			olds := waiting[key(next)]
			if len(olds) == 0 {
				return false
			}
			if waiting[key(next)], paired[olds[0]] = olds[1:], true; olds[0] != next {
				changes = append(changes, Change{olds[0], next})
			}
			return true
		})
		before = slices.DeleteFunc(slices.Clone(before), func(old string) bool { return paired[old] })
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.To, b.To) })
	for _, next := range after {
		changes = append(changes, Change{To: next})
	}
	for _, old := range before {
		changes = append(changes, Change{From: old})
	}
	return changes
}

func repository(ref string) string {
	image, err := manifest.ParseImage(ref)
	if err != nil {
		return ref
	}
	return image.Repository()
}

// imageName follows an image to another registry.
func imageName(ref string) string { return path.Base(repository(ref)) }

func requirements(c bundle.Config) []string {
	all := make([]string, len(c.Requires))
	for i, r := range c.Requires {
		all[i] = r.String()
	}
	return all
}

func addonName(requirement string) string {
	name, _, _ := strings.Cut(requirement, "@")
	return name
}
