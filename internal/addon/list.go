package addon

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
)

// Kind is the kind of a [List] document.
const Kind = "AddonList"

// List names a cluster's add-ons. Paths in it are relative to its file.
type List struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Catalog is the catalog of every item that names no source. It overrides --catalog.
	Catalog string `json:"catalog,omitempty" empty:"error"`
	// Channel is the channel of every item that names none. It overrides --channel.
	Channel string `json:"channel,omitempty" empty:"error"`
	// ImageRegistry is the image registry of every item that names none.
	ImageRegistry string `json:"imageRegistry,omitempty" empty:"error"`
	// Parameters gives a value to every add-on that declares a parameter of that name.
	Parameters map[string]string `json:"parameters,omitempty" empty:"null"`
	// Addons are the items, in any order.
	Addons []Item `json:"addons,omitempty" empty:"null"`

	places places
	bare   bool
}

// Bare reports whether the list stands for names alone, which can customise nothing.
func (l *List) Bare() bool { return l.bare }

// Item is one add-on in a [List].
type Item struct {
	// Name is the add-on's name.
	Name string `json:"name"`
	// Path is a manifest file, directory, kustomization, chart or packed bundle.
	Path string `json:"path,omitempty" empty:"error"`
	Spec

	places places
}

// Read reads and checks a list, and the patch files that it names.
func Read(path string) (*List, error) {
	l := &List{}
	source, err := document.ReadFile(path, Kind, l)
	if err != nil {
		return nil, err
	}
	return l, l.prepare(source, filepath.Dir(path))
}

// Parse is [Read] for a list that came from no file. Its paths are relative to
// the working directory.
func Parse(name string, data []byte) (*List, error) {
	l := &List{}
	source, err := document.Read(name, data, Kind, l)
	if err != nil {
		return nil, err
	}
	return l, l.prepare(source, ".")
}

// Of returns the list that arguments such as metallb@0.14 stand for.
func Of(refs ...string) (*List, error) {
	l := &List{bare: true}
	for _, ref := range refs {
		name, version, err := bundle.SplitRef(ref)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(l.Addons, func(i Item) bool { return i.Name == name && i.Version == version }) {
			l.Addons = append(l.Addons, Item{Name: name, Spec: Spec{Version: version}})
		}
	}
	return l, l.prepare(nil, ".")
}

// Remote returns a list of one add-on whose spec came from a cluster. It may
// name nothing on this machine's disk.
func Remote(name string, spec Spec) (*List, error) {
	if err := spec.checkRemote(); err != nil {
		return nil, err
	}
	l := &List{Addons: []Item{{Name: name, Spec: spec}}}
	return l, l.prepare(nil, ".")
}

// With returns copies of the list in which add-ons, named as ADDON@RANGE, are
// switched on and have those ranges. Old versions may fit only each other, so
// they share a copy until an add-on is named again.
func (l *List) With(refs ...string) ([]*List, error) {
	var lists []*List
	var named []string
	for _, ref := range refs {
		name, version, err := bundle.SplitRef(ref)
		if err != nil {
			return nil, err
		}
		if lists == nil || slices.Contains(named, name) {
			fresh := *l
			fresh.Addons = slices.Clone(l.Addons)
			lists, named = append(lists, &fresh), nil
		}
		other := lists[len(lists)-1]
		named = append(named, name)
		i := slices.IndexFunc(other.Addons, func(item Item) bool { return item.Name == name })
		if i < 0 { // a dependency
			i, other.Addons = len(other.Addons), append(other.Addons, Item{Name: name})
		}
		other.Addons[i].Version, other.Addons[i].Enabled = version, nil
		if _, err := other.Addons[i].check(); err != nil {
			return nil, err
		}
	}
	return lists, nil
}

// Enabled returns the items that are not switched off.
func (l *List) Enabled() []Item {
	var items []Item
	for _, item := range l.Addons {
		if !item.Off() {
			items = append(items, item)
		}
	}
	return items
}

// customises reports whether the list changes the objects of any add-on.
func (l *List) customises() bool {
	return l.ImageRegistry != "" || len(l.Parameters) > 0 || slices.ContainsFunc(l.Enabled(), func(i Item) bool {
		return i.Customised() || i.ImageRegistry != "" || len(i.Parameters) > 0
	})
}

// Direct reports whether the item names its bundle, and not a catalog to choose from.
func (i Item) Direct() bool { return len(i.SourceFields()) > 0 }

// SourceFields names the fields that give a direct reference. A checked item has one at most.
func (i Item) SourceFields() (fields []string) {
	for _, f := range []struct {
		name string
		set  bool
	}{
		{"path", i.Path != ""}, {"url", i.URL != ""}, {"git", i.Git != nil},
		{"oci", i.OCI != ""}, {"configMap", i.ConfigMap != nil},
	} {
		if f.set {
			fields = append(fields, f.name)
		}
	}
	return fields
}

// prepare checks every item, and anchors paths at dir.
func (l *List) prepare(source *document.Source, dir string) error {
	anchor := func(path string) string {
		if path == "" || !IsLocal(path) || strings.Contains(path, "://") || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, filepath.FromSlash(path))
	}
	if field, err := (Spec{Channel: l.Channel, ImageRegistry: l.ImageRegistry}).check(); err != nil {
		return source.Errorf(field, "%v", err) // only a file has these
	}
	l.Catalog, l.places = anchor(l.Catalog), places{}
	for name := range l.Parameters {
		l.places["parameters."+name] = place{source, "parameters." + name}
	}
	seen := map[string]bool{}
	for n := range l.Addons {
		item := &l.Addons[n]
		item.places = places{"": {source, fmt.Sprintf("addons[%d]", n)}}
		for p := range item.Patches {
			if err := item.Patches[p].load(anchor); err != nil {
				return item.Error(fmt.Sprintf("patches[%d]", p), err)
			}
		}
		if field, err := item.check(); err != nil {
			return item.Error(field, err)
		}
		if seen[item.Name] {
			return item.Error("name", fmt.Errorf("it is listed twice; a cluster has one copy of an add-on"))
		}
		seen[item.Name] = true
		item.Path, item.Catalog = anchor(item.Path), anchor(item.Catalog)
		if item.Git != nil && IsLocal(item.Git.URL) {
			item.Git.URL = anchor(item.Git.URL)
		}
	}
	return nil
}

func (p *Patch) load(anchor func(string) string) error {
	if p.Path == "" {
		return nil
	}
	if p.Patch != "" {
		return fmt.Errorf("a patch has either patch or path, not both")
	}
	data, err := document.ReadLimited(anchor(p.Path), "patch")
	if err == nil {
		data, err = document.Text(p.Path, data)
	}
	p.Patch = string(data)
	return err
}
