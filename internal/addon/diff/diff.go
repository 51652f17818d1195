// Package diff compares two bundles for a reviewer: first what could hurt, and
// then each object. It compares manifests with each other, never with a
// cluster, and leaves printing to its callers.
package diff

import (
	"cmp"
	"fmt"
	"path"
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
	// Variants holds every variant, oldest Kubernetes first, where Bundle is one of several.
	Variants []*bundle.Bundle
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
	// Plan lists the changes to parameters, hooks, generated secrets, conditions and variants.
	Plan []Change `json:"plan"`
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
	// Hook holds the events of a hook.
	Hook string `json:"hook,omitempty"`
	// When says on which clusters it differs so, if not on all.
	When string `json:"when,omitempty"`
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
	text := manifest.ID{Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}.String()
	if c.Hook != "" {
		text += " (" + c.Hook + " hook)"
	}
	if c.When != "" {
		text += ", if " + c.When
	}
	return text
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
	return len(r.Objects)+len(r.Images)+len(r.Requires)+len(r.Plan) == 0 && r.Kubernetes == nil && r.UpgradeFrom == nil
}

// Compare says what changes in going from one side to the other.
func Compare(from, to Side) (*Report, error) {
	old, next := from.Bundle.Config, to.Bundle.Config
	r := &Report{
		APIVersion: document.APIVersion, Kind: "Diff", From: from.Label, To: to.Label,
		Immutable: []Refusal{}, CRDVersions: []LostVersion{}, Objects: []ObjectChange{}, Warnings: []string{},
		Images:      pairUp(from.images(), to.images(), repository, imageName),
		Kubernetes:  changeOf(from.Kubernetes.String(), to.Kubernetes.String()),
		Requires:    pairUp(requirements(old), requirements(next), addonName),
		UpgradeFrom: changeOf(old.UpgradeFrom, next.UpgradeFrom),
		Plan:        planChanges(from, to),
	}
	var forms []form
	for _, p := range pairs(from, to) {
		more, err := p.forms()
		if err != nil {
			return nil, err
		}
		forms = append(forms, more...)
		if len(forms) > maxForms {
			return nil, fmt.Errorf("the variants and conditions of the two multiply to more than %d, the limit",
				maxForms)
		}
	}
	had, has := accessOf(forms[0].before), accessOf(forms[0].after)
	for _, f := range forms[1:] {
		had.include(accessOf(f.before))
		has.include(accessOf(f.after))
	}
	r.Gained, r.Lost = has.beyond(had), had.beyond(has)
	if had.cut || has.cut {
		r.Warnings = append(r.Warnings, tooManyGrants)
	}
	r.compareObjects(forms)
	return r, nil
}

func (s Side) images() (all []string) {
	for _, b := range s.all() {
		all = append(all, b.Config.Images...)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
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
			waiting[key(next)], paired[olds[0]] = olds[1:], true
			if olds[0] != next {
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
