package pack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// declare takes the metadata of a file, if there is one, and then that of the
// options. A value is checked only if it is used, and before any source is read.
func (r *reader) declare(f *specFile) (err error) {
	exclude := r.opts.Exclude
	if f != nil {
		if field, err := f.checkMetadata(r.opts); err != nil {
			return f.lines.Errorf(field, "%w", err)
		}
		r.meta = bundle.Metadata{
			Name: f.Name, Version: f.Version, Description: norm.NFC.String(f.Description), Kubernetes: f.Kubernetes,
			UpgradeFrom: f.UpgradeFrom, Requires: f.Requires, ExtraImages: f.Images, NotImages: f.NotImages,
			OptionalFields: f.OptionalFields,
		}
		r.parse = f.parser()
		r.spec, exclude = *f, slices.Concat(f.Exclude, exclude)
	}
	if r.files.Exclude, err = fetch.NewExcluder(exclude); err != nil {
		return err
	}
	return r.override()
}

func (r *reader) override() error {
	given, err := r.opts.metadata()
	if err != nil {
		return err
	}
	r.meta.Name = cmp.Or(given.Name, r.meta.Name)
	r.meta.Version = cmp.Or(given.Version, r.meta.Version)
	r.meta.Kubernetes = cmp.Or(given.Kubernetes, r.meta.Kubernetes)
	// An option that names a required add-on again gives it another range.
	kept := slices.DeleteFunc(slices.Clone(r.meta.Requires), func(old bundle.Requirement) bool {
		return slices.ContainsFunc(given.Requires, func(req bundle.Requirement) bool { return req.Name == old.Name })
	})
	r.meta.Requires = append(kept, given.Requires...)
	return nil
}

// Check reports the first option that is malformed, as an [OptionError].
func (o Options) Check() error {
	_, err := o.metadata()
	return err
}

// chartOption names an option that is set and applies only to charts.
func (o Options) chartOption() string {
	switch {
	case len(o.Values) > 0:
		return "values"
	case o.Namespace != "":
		return "namespace"
	case o.CreateNamespace:
		return "create-namespace"
	}
	return ""
}

func (o Options) metadata() (bundle.Metadata, error) {
	f := specFile{Spec: Spec{Name: o.Name, Version: o.Version, Kubernetes: o.Kubernetes, Exclude: o.Exclude}}
	for _, ref := range o.Requires {
		name, version, err := bundle.SplitRef(ref)
		if err != nil {
			return bundle.Metadata{}, &OptionError{"requires", err}
		}
		f.Requires = append(f.Requires, bundle.Requirement{Name: name, Version: version})
	}
	if field, err := f.checkMetadata(Options{}); err != nil {
		option, _, _ := strings.Cut(field, "[")
		return bundle.Metadata{}, &OptionError{option, err}
	}
	if o.SHA256 != "" && !sha256Hex.MatchString(o.SHA256) {
		return bundle.Metadata{}, &OptionError{"sha256", errors.New("it must be 64 hexadecimal digits")}
	}
	return bundle.Metadata{Name: f.Name, Version: f.Version, Kubernetes: f.Kubernetes, Requires: f.Requires}, nil
}

// checkMetadata returns the first faulty field that no option overrides.
func (f *specFile) checkMetadata(overrides Options) (field string, err error) {
	note := func(name string, problem error) {
		if err == nil && problem != nil {
			field, err = name, problem
		}
	}
	if f.Name != "" && overrides.Name == "" {
		note("name", bundle.CheckName(f.Name))
	}
	if f.Version != "" && overrides.Version == "" {
		note("version", errorOf(bundle.NormalizeVersion(f.Version)))
	}
	if overrides.Kubernetes == "" {
		note("kubernetes", errorOf(kube.ParseRange(f.Kubernetes)))
	}
	note("upgradeFrom", errorOf(bundle.ParseConstraint(f.UpgradeFrom)))
	ranges := map[string]string{}
	for i, r := range f.Requires {
		item := fmt.Sprintf("requires[%d]", i)
		note(item+".name", bundle.CheckName(r.Name))
		note(item+".version", errorOf(bundle.ParseConstraint(r.Version)))
		if first, twice := ranges[r.Name]; twice && first != r.Version {
			note(item, fmt.Errorf("%s is required twice: write one range that covers both", r.Name))
		}
		ranges[r.Name] = r.Version
		if r.Name == cmp.Or(overrides.Name, f.Name) {
			note(item, fmt.Errorf("%s requires itself: to limit which versions may upgrade to this one, use "+
				"upgradeFrom", r.Name))
		}
	}
	for i, pattern := range f.Exclude {
		note(fmt.Sprintf("exclude[%d]", i), errorOf(fetch.NewExcluder([]string{pattern})))
	}
	for i, ref := range f.Images {
		note(fmt.Sprintf("images[%d]", i), errorOf(manifest.ParseImage(ref)))
		if slices.Contains(f.NotImages, ref) {
			note(fmt.Sprintf("images[%d]", i), fmt.Errorf("%s is under notImages too: keep one", ref))
		}
	}
	for i, p := range f.Parameters {
		item := fmt.Sprintf("parameters[%d]", i)
		note(item, p.Check())
		for _, other := range f.Parameters[:i] {
			if other.Name == p.Name {
				note(item, fmt.Errorf("parameter %s is declared twice: keep one", p.Name))
			} else if p.ChartValue != "" && other.ChartValue == p.ChartValue {
				note(item, fmt.Errorf("parameters %s and %s both set %s: keep one", other.Name, p.Name, p.ChartValue))
			}
		}
	}
	for i, s := range f.Secrets {
		note(fmt.Sprintf("secrets[%d]", i), s.Check(f.Secrets[:i]))
	}
	return field, err
}

func errorOf[T any](_ T, err error) error { return err }
