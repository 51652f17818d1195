package routes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/manifest"
)

// InstallerError is a bundle that does not work as a plain manifest.
type InstallerError struct {
	// Bundle is ADDON@VERSION.
	Bundle  string
	Reasons []string
}

func (e *InstallerError) Error() string {
	return e.Bundle + " needs an installer: " + strings.Join(e.Reasons, "; ")
}

// filter turns verified bundles into the YAML that a consumer of plain manifests gets.
type filter struct {
	imageRegistry string
	values        Values
	onlyCRDs      bool
	// scopes, if set, has each object given exactly the namespace that its kind takes.
	scopes scopes
}

func planManifests(picks []channel.Pick, f filter) *Doc {
	return &Doc{
		Key: keyOf(f.key(), picks), Headers: briefly(yamlType), Picks: picks, manifests: picks, values: f.values,
		render: func(ctx context.Context, fetch Fetch) ([]byte, error) {
			parts := make([][]byte, len(picks))
			for i, pick := range picks {
				var err error
				if parts[i], err = f.render(ctx, fetch, pick); err != nil {
					return nil, err
				}
			}
			if len(parts) == 1 {
				return parts[0], nil
			}
			return slices.Concat(parts...), nil
		},
	}
}

// key names the release too where it rewrites objects, since a later one may
// do that differently.
func (f filter) key() string {
	parts := []string{"manifests"}
	if f.onlyCRDs {
		parts = append(parts, "crds")
	}
	if f.imageRegistry != "" {
		parts = append(parts, f.imageRegistry, buildinfo.Version())
	}
	if f.values != "" {
		parts = append(parts, string(f.values), buildinfo.Version())
	}
	return strings.Join(parts, "\x00")
}

func (f filter) render(ctx context.Context, fetch Fetch, pick channel.Pick) ([]byte, error) {
	b, err := fetch(ctx, pick)
	if err != nil {
		return nil, err
	}
	values := f.values.declaredBy(&b.Config)
	if err := checkPlain(&b.Config, values); err != nil {
		return nil, err
	}
	switch {
	case f.onlyCRDs && len(b.Config.Provides) == 0:
		return nil, nil
	case !f.onlyCRDs && f.imageRegistry == "" && f.scopes == nil && len(values) == 0:
		return b.YAML, nil
	}
	rendered, err := b.Render(bundle.Inputs{Values: values})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pick, err)
	}
	objects := rendered.Objects
	b.Config.Relocate(objects, f.imageRegistry)
	if f.scopes != nil {
		f.scopes.setNamespaces(objects)
	}
	if f.onlyCRDs {
		objects = slices.DeleteFunc(objects, func(o manifest.Object) bool { return !o.IsCRD() })
	}
	return manifest.Encode(objects), nil
}

// checkPlain says why a bundle gives no manifest with these values.
func checkPlain(config *bundle.Config, values map[string]string) error {
	name := config.Name + "@" + bundle.BaseVersion(config.Version)
	if reasons := config.NeedsInstaller(); len(reasons) > 0 {
		return &InstallerError{name, reasons}
	}
	if err := config.Plan.CheckValues(values); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Check returns the errors of the request that rendering would meet, and one for
// a value that no bundle declares. It reads configs alone, which is much cheaper.
func (d *Doc) Check(ctx context.Context, fetch func(context.Context, channel.Pick) (*bundle.Config, error)) error {
	var errs []error
	var declared []string
	for _, pick := range d.manifests {
		config, err := fetch(ctx, pick)
		if err != nil {
			return err
		}
		errs = append(errs, checkPlain(config, d.values.declaredBy(config)))
		for _, p := range config.Parameters() {
			declared = append(declared, p.Name)
		}
	}
	known := "there are no parameters here"
	if len(declared) > 0 {
		known = "the parameters are " + strings.Join(slices.Compact(slices.Sorted(slices.Values(declared))), ", ")
	}
	for _, name := range slices.Sorted(maps.Keys(d.values.decode())) {
		if !slices.Contains(declared, name) {
			unknown := fmt.Errorf("%w: %s", bundle.ErrUnknownParameter, known)
			errs = append(errs, &bundle.ParameterError{Name: name, Err: unknown})
		}
	}
	return errors.Join(errs...)
}
