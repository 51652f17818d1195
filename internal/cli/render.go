package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon/addonlist"
	"bundlectl.dev/internal/addon/lockfile"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func init() { register(newRender) }

func newRender(a *app) *cobra.Command {
	var f queryFlags
	var filter routes.Filter
	var lock, file, format, namespace string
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
  bundlectl render -f addons.yaml --kubernetes 1.31
  bundlectl render metallb --format configmap | kubectl apply -f -`,
		GroupID: groupResolve,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if err := filter.Check(); err != nil {
				return usageError{err}
			}
			var bundles []*bundle.Bundle
			var err error
			switch {
			case format != "manifest" && format != "configmap":
				return usagef("--format is manifest or configmap")
			case format != "configmap" && cmd.Flags().Changed("configmap-namespace"), format == "configmap" && filter.OnlyCRDs:
				return usagef("--format configmap goes with --configmap-namespace, and not with --only-crds")
			case lock != "" && (len(args) > 0 || file != ""):
				return usagef("--lock names the add-ons itself")
			case file != "" && len(args) > 0:
				return usagef("name add-ons or pass -f, not both")
			case file != "":
				bundles, err = f.listedBundles(ctx, a, file, filter.ImageRegistry)
				filter.ImageRegistry = "" // that is done, where an item has no registry of its own
			default:
				bundles, err = f.bundles(ctx, a, args, lock)
			}
			if err != nil {
				return err
			}
			a.warnNoReport("resolve")
			var data []byte
			if format == "configmap" {
				data, err = asConfigMaps(a, bundles, filter, namespace)
			} else {
				data, err = filter.Manifests(bundles...)
			}
			if err != nil {
				return err
			}
			_, err = a.stdout.Write(data)
			return err
		},
	}
	f.add(cmd)
	cmd.Flags().StringVarP(&file, "file", "f", "", "AddonList `file` that names the add-ons, or - for standard input")
	cmd.Flags().StringVar(&format, "format", "manifest", "`form` to print: manifest or configmap")
	cmd.Flags().StringVar(&namespace, "configmap-namespace", addonlist.DefaultConfigMapNamespace, "`namespace` of the ConfigMaps")
	cmd.Flags().StringVar(&lock, "lock", "", "render the bundles that this `file` from resolve --lock pins")
	cmd.Flags().StringVar(&filter.ImageRegistry, "image-registry", "", "move every image to this `HOST/PATH`")
	cmd.Flags().BoolVar(&filter.OnlyCRDs, "only-crds", false, "print only the CRDs, to apply them first")
	return cmd
}

// bundles fetches what a lock pins, or else what the arguments resolve to.
func (f *queryFlags) bundles(ctx context.Context, a *app, args []string, lock string) ([]*bundle.Bundle, error) {
	r, err := f.open(ctx, a)
	if err != nil {
		return nil, err
	}
	defer r.close(ctx)
	if lock != "" {
		picks, err := f.lockedPicks(ctx, a, r, lock)
		if err != nil {
			return nil, err
		}
		return r.Bundles(ctx, picks)
	}
	resolution, err := f.resolve(ctx, a, r, args)
	if err != nil {
		return nil, err
	}
	return r.Bundles(ctx, resolution.Addons)
}

// lockedPicks reads a lock. Its digests need no channel, unless a signature
// must vouch for them.
func (f *queryFlags) lockedPicks(ctx context.Context, a *app, r *reader, path string) ([]channel.Pick, error) {
	lock, err := lockfile.Read(path)
	if err != nil {
		return nil, err
	}
	if f.cluster.kubernetes != "" {
		asked, err := f.cluster.version(ctx)
		if err != nil {
			return nil, err
		}
		if locked, err := kube.ParseVersion(lock.Kubernetes); err == nil && locked.MinorOnly() != asked.MinorOnly() {
			a.warn(fmt.Sprintf("%s was resolved for Kubernetes %s, and its add-ons may not fit %s: --kubernetes does not change what a lock pins", path, locked, asked))
		}
	}
	for _, pick := range lock.Addons {
		if r.verifier == nil {
			break
		}
		signed, entry, err := r.Exact(ctx, lock.ChannelOf(pick.Name), pick.Name, pick.Version)
		if err != nil {
			return nil, err
		}
		if signed != pick {
			return nil, fmt.Errorf("%w: %s pins %s as %s, and channel %s has it as %s", bundle.ErrIntegrity, path, pick, pick.Digest, lock.ChannelOf(pick.Name), signed.Digest)
		}
		a.warnYanked(lock.ChannelOf(pick.Name), pick, entry)
	}
	return lock.Addons, nil
}
