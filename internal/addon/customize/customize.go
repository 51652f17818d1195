// Package customize turns bundles into the objects that one cluster gets: it
// carries out a bundle's install plan, and then what a list's item says.
package customize

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// ErrNeedsInstaller marks an add-on that does not work as a plain manifest.
var ErrNeedsInstaller = errors.New("it needs an installer")

// Job is an add-on to customise.
type Job struct {
	*addon.Addon
	Item   *addon.Item
	Inputs bundle.Inputs
	// AnyAPI says that it is not known which further APIs the cluster serves.
	AnyAPI bool
}

// Check reports the first patch or target of a list that could be applied to nothing.
func Check(list *addon.List) error {
	for _, item := range list.Addons {
		for n, p := range item.Patches {
			if _, err := compile(p); err != nil {
				return item.Error(fmt.Sprintf("patches[%d]", n), err)
			}
		}
		for n, ignored := range item.IgnoreFields {
			if _, err := target(ignored.Target).compile(); err != nil {
				return item.Error(fmt.Sprintf("ignoreFields[%d]", n), err)
			}
		}
	}
	return nil
}

// Addons gives each job's add-on its objects, hooks, secrets and ignored fields.
func Addons(jobs []Job, purpose addon.Purpose) error {
	jobs, err := needingWork(jobs, purpose)
	if err != nil {
		return err
	}
	table, rendered := kinds.Table{}, make([]*bundle.Rendered, len(jobs))
	for i, j := range jobs {
		if rendered[i], err = j.Bundle.Render(j.Inputs); err != nil {
			return j.Item.Error("", err)
		}
		table.Learn(rendered[i].Objects)
	}
	for i, j := range jobs {
		if err := j.customize(rendered[i], table); err != nil {
			return err
		}
		if purpose == addon.Review {
			if err := j.addAlternatives(table); err != nil {
				return err
			}
		}
	}
	return nil
}

// needingWork leaves out the jobs whose published bundle will do, and refuses
// those that cannot serve the purpose.
func needingWork(jobs []Job, purpose addon.Purpose) ([]Job, error) {
	changed := func(j Job) bool { return j.Customised || j.ImageRegistry != "" }
	planned := func(j Job) bool { return j.Bundle.Config.Plan != nil }
	for _, j := range jobs {
		if reasons := j.Bundle.Config.NeedsInstaller(); purpose == addon.Print && len(reasons) > 0 {
			return nil, j.Item.Error("", fmt.Errorf("%w: %s", ErrNeedsInstaller, strings.Join(reasons, "; ")))
		}
		if purpose == addon.Carry && planned(j) && (changed(j) || len(j.Parameters) > 0) {
			return nil, j.Item.Error("", errors.New("a bundle with an install plan is carried as it was published: "+
				"give its parameters, image registry and other changes in the item that installs it"))
		}
	}
	if purpose == addon.Carry {
		jobs = slices.DeleteFunc(slices.Clone(jobs), planned)
	}
	needsObjects := func(j Job) bool { return changed(j) || planned(j) || j.Source != "" || j.Inputs.Installer }
	if !slices.ContainsFunc(jobs, needsObjects) {
		return nil, nil
	}
	return jobs, nil
}

// customize moves, labels, patches and relocates objects and hooks, in that order:
// so a patch sees the Namespace that a move adds, and an image that a patch brings
// in is relocated too.
func (j Job) customize(r *bundle.Rendered, table kinds.Table) error {
	objects := j.track(r)
	var moved *mover
	if j.Item.Namespace != "" {
		moved = newMover(objects, r.Secrets, j.Item.Namespace, len(j.Requires) > 0, table)
		objects = moved.move(objects)
	}
	for _, o := range objects {
		addLabels(o.Object, j.Item.Labels)
	}
	p := &patcher{possible: j.possible, room: maxGrowth + len(j.Bundle.YAML)}
	for n, patch := range j.Item.Patches {
		var err error
		if objects, err = p.apply(patch, objects); err != nil {
			return j.Item.Error(fmt.Sprintf("patches[%d]", n), err)
		}
	}
	if err := j.setSecrets(r.Secrets, objects, p.deleted, moved, table); err != nil {
		return err
	}
	if err := j.setIgnored(r.InstallOnly, objects); err != nil {
		return err
	}
	return j.setObjects(objects)
}

// track notes what each object is in the bundle. A hook that has a hash in its name
// gets its own name back, so that a patch finds it, and is hashed again afterwards.
func (j Job) track(r *bundle.Rendered) []object {
	var objects []object
	for _, o := range slices.Concat(r.Objects, r.Hooks) {
		tracked := object{Object: o, original: o.Ref()}
		if plan := j.Bundle.Config.Plan; plan != nil && !j.Inputs.Installer && j.Customised {
			for _, hook := range plan.Hooks {
				named := o.With("/metadata/name", hook.Object.Name)
				if named.Ref() == hook.Object && named.WithHashedName().Name() == o.Name() {
					tracked = object{Object: named, original: hook.Object, hashed: true}
				}
			}
		}
		objects = append(objects, tracked)
	}
	return objects
}

func (j Job) setObjects(objects []object) (err error) {
	j.Bundle.Config.Relocate(contents(objects), j.Item.ImageRegistry)
	j.Objects, j.Hooks = []manifest.Object{}, nil
	for _, o := range objects {
		_, isHook := o.Hook()
		switch {
		case isHook && j.Inputs.Installer:
			j.Hooks = append(j.Hooks, o.Object)
		case o.hashed:
			j.Objects = append(j.Objects, o.WithHashedName())
		default:
			j.Objects = append(j.Objects, o.Object)
		}
	}
	if !j.Customised {
		return nil
	}
	if j.Objects, err = manifest.Canonical(j.Objects); err != nil {
		return j.Item.Error("", fmt.Errorf("after customising: %w", err))
	}
	return nil
}

// possible reports whether a target matches an object that the add-on has only on
// other clusters, or only for an installer. One list then serves them all.
func (j Job) possible(matches func(object) bool) bool {
	if j.Bundle.Config.Plan == nil {
		return false
	}
	all, _ := j.Bundle.AllObjects() // the bundle has been rendered before
	return slices.ContainsFunc(all, func(o manifest.Object) bool {
		original := o.Ref()
		addLabels(o, j.Item.Labels)
		if j.Item.Namespace != "" && o.Namespace() != "" {
			o = o.With("/metadata/namespace", j.Item.Namespace)
		}
		return matches(object{Object: o, original: original})
	})
}

// addAlternatives gives a review the other forms that the same request can take.
func (j Job) addAlternatives(table kinds.Table) error {
	if plan := j.Bundle.Config.Plan; plan == nil || len(plan.Changes) == 0 {
		return nil
	}
	forms := []bundle.Inputs{j.Inputs}
	if j.AnyAPI {
		forms = append(forms, j.Inputs)
		forms[1].Serves = func(string) bool { return true }
	}
	for _, inputs := range forms {
		for _, inputs.Upgrade = range []bool{false, true} {
			other := Job{Addon: &addon.Addon{Record: j.Record, Bundle: j.Bundle}, Item: j.Item, Inputs: inputs}
			r, err := j.Bundle.Render(inputs)
			if err != nil {
				return j.Item.Error("", err)
			}
			if other.customize(r, table) == nil { // else it could not be installed either
				j.Alternatives = append(j.Alternatives, other.Addon)
			}
		}
	}
	return nil
}

func contents(objects []object) []manifest.Object {
	out := make([]manifest.Object, len(objects))
	for i, o := range objects {
		out[i] = o.Object
	}
	return out
}

func addLabels(o manifest.Object, labels map[string]string) {
	if len(labels) == 0 {
		return
	}
	set, ok := o.Get("metadata", "labels").(map[string]any)
	if !ok {
		set = map[string]any{}
		o.Get("metadata").(map[string]any)["labels"] = set
	}
	for key, value := range labels {
		set[key] = value
	}
}
