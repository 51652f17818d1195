package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/addon/customize"
	"bundlectl.dev/pkg/manifest"
)

func init() {
	register(newRender)
	addHint(customize.ErrNeedsInstaller,
		`Install it with "bundlectl apply" or the operator, or pass --partial to print the rest.`)
	addHint(addon.ErrNoBundle, `Write one with "bundlectl render --format configmap".`)
}

type renderFlags struct {
	format, namespace string
	onlyCRDs, partial bool
}

func (f *renderFlags) purpose() addon.Purpose {
	switch {
	case f.format == "configmap":
		return addon.Carry
	case f.onlyCRDs:
		return addon.PrintCRDs
	case f.partial:
		return addon.PrintPartial
	}
	return addon.Print
}

func newRender(a *app) *cobra.Command {
	var (
		source requestFlags
		target clusterFlags
		f      renderFlags
	)
	cmd := &cobra.Command{
		Use:   "render [ADDON[@RANGE]... | -f FILE]",
		Short: "Print the manifests that a cluster gets",
		Long: `Print the manifests of these add-ons, and of all that they require, in install
order. With none named, print every add-on that fits the cluster. Nothing is
printed until every bundle has been verified.

With --format configmap, print ConfigMaps that hold those manifests as bundles,
for an AddonList's or an Addon's configMap to name.`,
		Example: `  bundlectl render metallb --kubernetes 1.31 | kubectl apply --server-side -f -
  bundlectl render --lock addons.lock --image-registry registry.internal/addons
  bundlectl render -f base.yaml -f prod-eu.yaml --kubernetes 1.31
  bundlectl render karpenter --set clusterName=prod-eu --api-versions monitoring.coreos.com/v1
  bundlectl render metallb --format configmap | kubectl apply -f -`,
		GroupID: groupResolve,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			switch asConfigMaps := f.format == "configmap"; {
			case f.format != "manifest" && !asConfigMaps:
				return usagef("--format is manifest or configmap")
			case !asConfigMaps && cmd.Flags().Changed("configmap-namespace"), asConfigMaps && f.onlyCRDs:
				return usagef("--format configmap goes with --configmap-namespace, and not with --only-crds")
			}
			req, err := source.request(a, args, f.purpose())
			if err != nil {
				return err
			}
			facts, err := target.factsFor(ctx, a, req)
			if err != nil {
				return err
			}
			selection, err := source.run(ctx, a, choose.Objects, req, facts)
			if err != nil {
				return err
			}
			a.warnNoReport("resolve")
			var out []byte
			for _, chosen := range selection.Addons {
				data, err := f.render(a, chosen)
				if err != nil {
					return fmt.Errorf("%s: %w", chosen.Name, err)
				}
				out = append(out, data...)
			}
			_, err = a.stdout.Write(out)
			return err
		},
	}
	source.add(cmd)
	target.addForObjects(cmd)
	cmd.Flags().StringVar(&f.format, "format", "manifest", "`form` to print: manifest or configmap")
	cmd.Flags().StringVar(&f.namespace, "configmap-namespace", addon.DefaultConfigMapNamespace,
		"`namespace` of the ConfigMaps")
	cmd.Flags().BoolVar(&f.onlyCRDs, "only-crds", false, "print only the CRDs, to apply them first")
	cmd.Flags().BoolVar(&f.partial, "partial", false,
		"print an add-on that needs an installer, less its generated secrets and hooks")
	return cmd
}

func (f *renderFlags) render(a *app, chosen *addon.Addon) ([]byte, error) {
	for _, secret := range chosen.Secrets {
		a.notef("%s: the values of Secret %s/%s are not rendered, since apply generates them in the cluster",
			chosen.Name, secret.Namespace, secret.Name)
	}
	if f.format == "manifest" && !f.onlyCRDs {
		for _, hook := range chosen.HooksLeftOut {
			a.notef("%s: the %s is left out, since only apply and the operator run it", chosen.Name, hook)
		}
	}
	if chosen.Bundle == nil || f.format == "manifest" && !f.onlyCRDs {
		return chosen.Manifest(), nil
	}
	objects, err := manifest.ParseVerbatim(chosen.Name, chosen.Manifest())
	if err != nil {
		return nil, err
	}
	if f.onlyCRDs {
		return manifest.Encode(slices.DeleteFunc(objects, func(o manifest.Object) bool { return !o.IsCRD() })), nil
	}
	for _, o := range objects {
		if o.Kind() == "Secret" && (o.Get("data") != nil || o.Get("stringData") != nil) {
			a.warn(fmt.Sprintf("%s: whoever may read the ConfigMaps can read %s", chosen.Name, o))
		}
	}
	b, err := chosen.Repack()
	if err != nil {
		return nil, err
	}
	objects, err = addon.ConfigMaps(b, f.namespace)
	return manifest.Encode(objects), err
}
