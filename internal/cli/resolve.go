package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon/lockfile"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

func init() { register(newResolve) }

func newResolve(a *app) *cobra.Command {
	var f queryFlags
	var lock string
	cmd := &cobra.Command{
		Use:   "resolve [ADDON[@RANGE]...]",
		Short: "Say which versions a cluster gets",
		Long: `Say which versions of these add-ons, and of all that they require, a cluster
gets from a channel, in install order. With none named, every add-on that fits
the cluster is resolved.`,
		Example: `  bundlectl resolve metallb --kubernetes v1.31.4-eks-2d5f260
  bundlectl resolve "dashboard@<3" cert-manager --lock addons.lock`,
		GroupID: groupResolve,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			r, err := f.open(ctx, a)
			if err != nil {
				return err
			}
			defer r.close(ctx)
			resolution, err := f.resolve(ctx, a, r, args)
			if err != nil {
				return err
			}
			if lock != "" {
				if err := lockfile.Write(lock, resolution); err != nil {
					return err
				}
			}
			return a.report(resolution, func(p *printer) {
				p.row("ADD-ON", "VERSION", "DIGEST")
				for _, pick := range resolution.Addons {
					p.row(pick.Name, pick.Version, string(pick.Digest))
				}
			})
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&lock, "lock", "", "write the exact digests to this `file`, for render --lock")
	return cmd
}

// queryFlags are the flags of a command that resolves add-ons for a cluster.
type queryFlags struct {
	readFlags
	cluster clusterFlags
}

func (f *queryFlags) add(cmd *cobra.Command) {
	f.readFlags.add(cmd)
	f.cluster.add(cmd)
}

// resolve answers ADDON[@RANGE] arguments, and prints the warnings.
func (f *queryFlags) resolve(ctx context.Context, a *app, r *reader, args []string) (*channel.Resolution, error) {
	q := channel.Query{Cluster: f.cluster.id}
	var err error
	if q.Addons, err = requirements(args); err != nil {
		return nil, err
	}
	if q.Kubernetes, err = f.cluster.version(ctx); err != nil {
		return nil, err
	}
	var resolution *channel.Resolution
	if len(args) > 0 {
		resolution, err = r.Resolve(ctx, f.channel, q)
	} else {
		resolution, err = resolveAll(ctx, r, f.channel, q)
	}
	if err != nil {
		return nil, err
	}
	a.warn(resolution.Warnings...)
	return resolution, nil
}

// resolveAll resolves every add-on that fits on its own. Sets are left out:
// they would only hold the others back.
func resolveAll(ctx context.Context, r *reader, name string, q channel.Query) (*channel.Resolution, error) {
	ch, err := r.Channel(ctx, name)
	if err != nil {
		return nil, err
	}
	var left []string
	for _, addon := range ch.Names() {
		if pick, err := routes.PickForCluster(ch, addon, q.Kubernetes, q.Cluster); err != nil {
			left = append(left, addon)
		} else if !ch.Entry(addon, pick.Version).Set {
			q.Addons = append(q.Addons, bundle.Requirement{Name: addon})
		}
	}
	if len(q.Addons) == 0 {
		return nil, fmt.Errorf("%w: channel %s has no add-on for Kubernetes %s; name one to see why", channel.ErrNothingFits, name, q.Kubernetes)
	}
	resolution, err := channel.Resolve(ch, q)
	if err == nil && len(left) > 0 {
		resolution.Warnings = append(resolution.Warnings, fmt.Sprintf("left out, since no version fits Kubernetes %s (name one to see why): %s", q.Kubernetes, strings.Join(left, ", ")))
	}
	return resolution, err
}
