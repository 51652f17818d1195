package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/cluster/rbac"
	"bundlectl.dev/pkg/manifest"
)

func init() { register(newRBAC) }

func newRBAC(a *app) *cobra.Command {
	var (
		source  requestFlags
		target  clusterFlags
		account string
		also    []string
	)
	cmd := &cobra.Command{
		Use:     "rbac ADDON[@RANGE]... | -f FILE",
		Short:   "Print the minimal RBAC for installing add-ons",
		GroupID: groupCluster,
		Long: `Rbac prints a ServiceAccount with the Roles, ClusterRole and bindings that let it
install, upgrade and remove add-ons and their dependencies. Rights are limited
to the objects' names. They include all that the add-ons' own roles grant, which
Kubernetes requires, and no right to delete CRDs, Namespaces or volume claims.

To move between two versions, the account needs the rights for both: see --also.`,
		Example: `  bundlectl rbac metallb | kubectl apply -f -
  bundlectl rbac metallb@0.16.1 --also metallb@0.13.12 --service-account ci/deployer`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			req, err := source.namedRequest(a, args, addon.Review)
			if err != nil {
				return err
			}
			opts := rbac.Options{Name: "bundlectl-addons"}
			if req.List != nil && len(req.List.Addons) == 1 {
				opts.Name = "bundlectl-" + req.List.Addons[0].Name
			}
			opts.Account.Namespace, opts.Account.Name, _ = strings.Cut(cmp.Or(account, "kube-system/"+opts.Name), "/")
			if account != "" {
				if len(validation.IsDNS1123Label(opts.Account.Namespace)) > 0 ||
					len(validation.IsDNS1123Subdomain(opts.Account.Name)) > 0 {
					return usagef("--service-account takes NAMESPACE/NAME, both lower-case DNS names, not %q", account)
				}
				// another account's bindings must stay
				opts.Name += "-" + opts.Account.Namespace + "." + opts.Account.Name
			}
			if req.Lock != nil && len(also) > 0 {
				return usagef("--also names versions, and --lock pins them: pass one or the other")
			}
			others, err := req.List.With(also...)
			if err != nil {
				return usagef("--also: %w", err)
			}
			facts, err := target.factsFor(ctx, a, req)
			if err != nil {
				return err
			}
			var addons []*addon.Addon
			for _, req.List = range append([]*addon.List{req.List}, others...) {
				selection, err := source.run(ctx, a, choose.Objects, req, facts)
				if err != nil {
					return err
				}
				addons, opts.Off = append(addons, selection.Addons...), selection.Off
				// The other versions need not be reachable from the installed ones.
				facts.Installed, req.OtherVersions = nil, true
			}
			result, err := rbac.Derive(addons, opts)
			if err != nil {
				return err
			}
			a.warn(result.Warnings...)
			return a.printObjects(result.Objects)
		},
	}
	source.add(cmd)
	target.addForObjects(cmd)
	cmd.Flags().StringVar(&account, "service-account", "",
		"the account to bind, as `NAMESPACE/NAME` (default kube-system/bundlectl-ADDON)")
	cmd.Flags().StringArrayVar(&also, "also", nil,
		"cover `ADDON@VERSION` too, such as the one that is installed; repeatable")
	return cmd
}

// printObjects writes a manifest, or under -o json a List.
func (a *app) printObjects(objects []manifest.Object) error {
	if a.output != "json" {
		_, err := a.stdout.Write(manifest.Encode(objects))
		return err
	}
	items := []any{}
	for _, o := range objects {
		items = append(items, o.Content)
	}
	return a.report(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, nil)
}
