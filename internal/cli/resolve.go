package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
)

func init() { register(newResolve) }

func newResolve(a *app) *cobra.Command {
	var (
		source requestFlags
		target clusterFlags
		lock   string
	)
	cmd := &cobra.Command{
		Use:   "resolve [ADDON[@RANGE]... | -f FILE]",
		Short: "Say which versions a cluster gets",
		Long: `Say which versions of these add-ons, and of all that they require, a cluster
gets, in install order. With none named, every add-on that fits the cluster is
resolved. Without --kubernetes, the answer is what apply would choose for the
current kubeconfig context.`,
		Example: `  bundlectl resolve metallb --kubernetes v1.31.4-eks-2d5f260
  bundlectl resolve "dashboard@<3" cert-manager --lock addons.lock
  bundlectl resolve -f addons.yaml --context prod-eu`,
		GroupID: groupResolve,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			req, err := source.request(a, args, addon.Review)
			if err != nil {
				return err
			}
			facts, err := target.facts(ctx, a)
			if err != nil {
				return err
			}
			selection, err := source.run(ctx, a, choose.Versions, req, facts)
			if err != nil {
				return err
			}
			if lock != "" {
				if err := addon.LockOf(req.List, selection, facts.Kubernetes).Write(lock); err != nil {
					return err
				}
			}
			return a.report(selection.Resolution(facts.Kubernetes), func(p *printer) {
				p.row("ADD-ON", "VERSION", "DIGEST")
				for _, chosen := range selection.Addons {
					p.row(chosen.Name, chosen.Version, string(chosen.Digest))
				}
			})
		},
	}
	source.addForVersions(cmd)
	target.add(cmd)
	cmd.Flags().StringVar(&lock, "lock", "",
		"write the exact digests to this `file`, for render, rbac and apply --lock")
	return cmd
}
