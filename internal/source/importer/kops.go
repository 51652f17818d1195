package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// kopsAddons is a kops channel.
type kopsAddons struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		Addons []kopsEntry `json:"addons"`
	} `json:"spec"`
}

type kopsEntry struct {
	Name              string `json:"name"`
	Version           string `json:"version"`
	ID                string `json:"id"`
	Manifest          string `json:"manifest"`
	KubernetesVersion string `json:"kubernetesVersion"`
	NeedsPKI          bool   `json:"needsPKI"`
}

// kopsAddon is an entry on its way to becoming a bundle.
type kopsAddon struct {
	meta bundle.Metadata
	id   string
	// fits is the entry's range, and offered the part that later entries leave it.
	fits, offered kube.Range
	replaced      bool
	objects       []manifest.Object
	err           error
}

func (in *importer) kops(ctx context.Context, source string) error {
	files, err := in.entryFiles(ctx, source, "Addons")
	if err != nil {
		return err
	}
	var addons []*kopsAddon
	for _, f := range files {
		listed, err := in.kopsChannel(ctx, f)
		if err != nil {
			return err
		}
		addons = append(addons, listed...)
	}
	if len(addons) == 0 {
		return fmt.Errorf("%s holds no kops channel: one has \"kind: Addons\" and lists spec.addons",
			sourceName(source, files))
	}
	for _, a := range in.markVariants(addons) {
		if a.err == nil {
			item, err := in.build(a.meta, a.objects)
			if err == nil {
				in.Items = append(in.Items, item)
				continue
			}
			a.err = err
		}
		if err := in.skip(ref(a.meta.Name, bundle.BaseVersion(a.meta.Version)), a.err); err != nil {
			return err
		}
	}
	return nil
}

func sourceName(source string, files []file) string {
	if fetch.IsURL(source) {
		return files[0].name
	}
	return source
}

func (in *importer) kopsChannel(ctx context.Context, f file) (addons []*kopsAddon, err error) {
	if text, err := document.Text(f.name, f.data); err == nil && !kopsKind.Match(text) {
		return nil, nil // perhaps a manifest, and perhaps a template that does not parse
	}
	for node, err := range document.Nodes(f.name, f.data) {
		if err != nil {
			return nil, err
		}
		if kind := document.Field(node, "kind"); kind == nil || kind.Value != "Addons" {
			continue
		}
		var doc kopsAddons
		lines, err := document.Decode(f.name, node, &doc)
		if err != nil {
			return nil, err
		}
		for i, entry := range doc.Spec.Addons {
			entry.Name = cmp.Or(entry.Name, doc.Metadata.Name)
			a := &kopsAddon{id: cmp.Or(entry.ID, entry.Manifest)}
			if field, err := in.kopsEntry(ctx, f, entry, a); err != nil {
				a.err = lines.Errorf(fmt.Sprintf("spec.addons[%d].%s", i, field), "%w", err)
			}
			addons = append(addons, a)
		}
	}
	return addons, nil
}

var (
	kopsKind = regexp.MustCompile(`kind["']?\s*:[\s\x{a0}]*["']?Addons\b`)
	// kopsOperator matches the two operators that only kops's range syntax has.
	kopsOperator = regexp.MustCompile(`==|![0-9]`)
)

// kopsEntry fills in a, or names the entry's field that is at fault.
func (in *importer) kopsEntry(ctx context.Context, from file, entry kopsEntry, a *kopsAddon) (field string, err error) {
	a.meta = bundle.Metadata{Name: addonName(entry.Name), Version: cmp.Or(entry.Version, in.opts.Version)}
	a.meta.Kubernetes = kopsOperator.ReplaceAllStringFunc(entry.KubernetesVersion, func(operator string) string {
		return strings.NewReplacer("==", "=", "!", "!=").Replace(operator)
	})
	if err := bundle.CheckName(a.meta.Name); err != nil {
		return "name", err
	}
	if a.meta.Version != "" {
		version, err := bundle.NormalizeVersion(a.meta.Version)
		if err != nil {
			return "version", err
		}
		a.meta.Version = version
	}
	if a.fits, err = kube.ParseRange(a.meta.Kubernetes); err != nil {
		return "kubernetesVersion", err
	}
	if a.objects, err = in.kopsManifest(ctx, from, entry.Manifest); err != nil {
		return "manifest", err
	}
	if a.meta.Version == "" {
		a.meta.Version = cmp.Or(pack.GuessVersion(a.objects), "0.0.0")
		in.notef("%s has no version, so it is taken as %s", a.meta.Name, a.meta.Version)
		in.Guessed = true
	}
	if entry.NeedsPKI {
		in.notef("%s has needsPKI: the CA and the Issuer that kops makes for it are not in the bundle", a.meta.Name)
	}
	return "", nil
}

func (in *importer) kopsManifest(ctx context.Context, from file, reference string) ([]manifest.Object, error) {
	if reference == "" {
		return nil, errors.New("the entry names no manifest")
	}
	f, err := in.follow(ctx, from, reference, "") // manifestHash is only a change marker
	if errors.Is(err, fs.ErrNotExist) && !fetch.IsURL(from.address) && strings.Count(reference, "/") == 1 {
		// Where kops writes a cluster's files side by side, it turns the slash into a dash.
		if flat, flatErr := in.follow(ctx, from, strings.Replace(reference, "/", "-", 1), ""); flatErr == nil {
			f, err = flat, nil
		}
	}
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(f.name, f.data)
	if err == nil && len(objects) == 0 {
		err = fmt.Errorf("%s is empty", f.name)
	}
	return objects, err
}

// markVariants makes the entries of one version its variants. Where several fit
// a cluster, kops applies the last. Skipped entries count too, so that mending
// one does not rename the others.
func (in *importer) markVariants(addons []*kopsAddon) []*kopsAddon {
	groups := map[string][]*kopsAddon{}
	for _, a := range addons {
		if key := ref(a.meta.Name, a.meta.Version); a.meta.Version != "" && !a.fits.IsEmpty() {
			groups[key] = append(groups[key], a)
		}
	}
	for _, group := range groups {
		var taken kube.Range
		variants := 0
		for _, a := range slices.Backward(group) {
			a.offered, taken = without(a.fits, taken), taken.Union(a.fits)
			a.replaced = a.offered.IsEmpty()
			if !a.replaced {
				variants++
			}
		}
		for _, a := range group {
			if variants > 1 && !a.replaced {
				a.meta.Kubernetes, a.meta.Variant = taken.String(), a.offered.String()
				a.meta.Version = bundle.VariantVersion(a.meta.Version, a.offered[0].From)
			}
		}
	}
	return slices.DeleteFunc(addons, func(a *kopsAddon) bool {
		if a.replaced {
			in.notef("%s: the entry %q is left out, as later entries of that version cover its whole range",
				ref(a.meta.Name, a.meta.Version), a.id)
		}
		return a.replaced
	})
}

// without returns the releases that are in r and not in other.
func without(r, other kube.Range) kube.Range {
	for _, cut := range other {
		var outside kube.Range
		if !cut.From.IsZero() {
			outside = append(outside, kube.Interval{Before: cut.From})
		}
		if !cut.Before.IsZero() {
			outside = append(outside, kube.Interval{From: cut.Before})
		}
		r = r.Intersect(outside)
	}
	return r
}
