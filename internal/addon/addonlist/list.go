// Package addonlist turns a list of the add-ons that a cluster should have into
// the objects to apply: it reads the list, chooses and fetches each bundle, and
// customises it. It changes no cluster; package install does that.
package addonlist

import (
	"cmp"
	"fmt"
	"os"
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
	Catalog string `json:"catalog,omitempty"`
	// Channel is the channel of every item that names none. It overrides --channel.
	Channel string `json:"channel,omitempty"`
	// ImageRegistry is the image registry of every item that names none.
	ImageRegistry string `json:"imageRegistry,omitempty"`
	// Addons are the items, in any order.
	Addons []Item `json:"addons"`

	source *document.Source
	// bare marks a list that a command line stands for, where nothing can be customised.
	bare bool
}

// Item is one add-on in a [List].
type Item struct {
	// Name is the add-on's name.
	Name string `json:"name"`
	// Path is a manifest file, directory, kustomization, chart or packed bundle.
	Path string `json:"path,omitempty"`
	Spec

	index int
}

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

// Read reads and checks a list, and the patch files that it names.
func Read(path string) (*List, error) {
	l := &List{}
	source, err := document.ReadFile(path, Kind, l)
	if err != nil {
		return nil, err
	}
	l.source = source
	return l, l.prepare(filepath.Dir(path))
}

// Parse is [Read] for a list that came from no file. Its paths are relative to
// the working directory.
func Parse(name string, data []byte) (*List, error) {
	l := &List{}
	source, err := document.Read(name, data, Kind, l)
	if err != nil {
		return nil, err
	}
	l.source = source
	return l, l.prepare(".")
}

// Of returns the list that arguments such as metallb@0.14 stand for.
func Of(refs ...string) (*List, error) {
	l := &List{bare: true}
	for _, ref := range refs {
		name, version, err := bundle.SplitRef(ref)
		if err != nil {
			return nil, err
		}
		l.Addons = append(l.Addons, Item{Name: name, Spec: Spec{Version: version}})
	}
	return l, l.prepare(".")
}

// Remote returns a list of one add-on whose spec came from a cluster. It may
// name nothing on this machine's disk.
func Remote(name string, spec Spec) (*List, error) {
	if err := spec.checkRemote(); err != nil {
		return nil, err
	}
	l := &List{Addons: []Item{{Name: name, Spec: spec}}}
	return l, l.prepare(".")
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
			i, other.Addons = len(other.Addons), append(other.Addons, Item{Name: name, index: -1})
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
		if !item.off() {
			items = append(items, item)
		}
	}
	return items
}

// Direct reports whether the item names its bundle, and not a catalog to choose from.
func (i Item) Direct() bool { return len(i.references()) > 0 }

func (i Item) references() (fields []string) {
	for _, f := range []struct {
		name string
		set  bool
	}{{"path", i.Path != ""}, {"url", i.URL != ""}, {"git", i.Git != nil}, {"oci", i.OCI != ""}, {"configMap", i.ConfigMap != nil}} {
		if f.set {
			fields = append(fields, f.name)
		}
	}
	return fields
}

func (s Spec) off() bool { return s.Enabled != nil && !*s.Enabled }

func (s Spec) customised() bool {
	return s.Namespace != "" || len(s.Labels)+len(s.Patches)+len(s.Secrets) > 0
}

// prepare checks every item, fills in the list's defaults and anchors paths at dir.
func (l *List) prepare(dir string) error {
	anchor := func(path string) string {
		if path == "" || !isLocal(path) || strings.Contains(path, "://") || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, filepath.FromSlash(path))
	}
	if field, err := (Spec{Channel: l.Channel, ImageRegistry: l.ImageRegistry}).check(); err != nil {
		return l.source.Errorf(field, "%v", err) // only a file has these
	}
	l.Catalog = anchor(l.Catalog)
	seen := map[string]bool{}
	for n := range l.Addons {
		item := &l.Addons[n]
		item.index = n
		for p := range item.Patches {
			if err := item.Patches[p].load(anchor); err != nil {
				return l.errorAt(item, fmt.Sprintf("patches[%d]", p), err)
			}
		}
		if field, err := item.check(); err != nil {
			return l.errorAt(item, field, err)
		}
		if seen[item.Name] {
			return l.errorAt(item, "name", fmt.Errorf("it is listed twice; a cluster has one copy of an add-on"))
		}
		seen[item.Name] = true
		item.Path, item.Catalog = anchor(item.Path), anchor(item.Catalog)
		if item.Git != nil && isLocal(item.Git.URL) {
			item.Git.URL = anchor(item.Git.URL)
		}
		item.ImageRegistry = cmp.Or(item.ImageRegistry, l.ImageRegistry)
		if !item.Direct() {
			item.Catalog, item.Channel = cmp.Or(item.Catalog, l.Catalog), cmp.Or(item.Channel, l.Channel)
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
	data, err := os.ReadFile(anchor(p.Path))
	if err == nil {
		data, err = document.Text(p.Path, data)
	}
	p.Patch = string(data)
	return err
}

// errorAt places an error at a field of an item, and keeps its cause.
func (l *List) errorAt(item *Item, field string, err error) error {
	if l.source == nil || item.index < 0 {
		if field == "" || l.bare {
			return fmt.Errorf("%s: %w", item.Name, err)
		}
		return fmt.Errorf("%s: %s: %w", item.Name, field, err)
	}
	path := strings.TrimSuffix(fmt.Sprintf("addons[%d].%s", item.index, field), ".")
	return fmt.Errorf("%v: %w", l.source.Errorf(path, "%s", cmp.Or(item.Name, "add-on")), err)
}
