package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/gc"
	"bundlectl.dev/pkg/client"
)

func init() { register(newGC) }

func newGC(a *app) *cobra.Command {
	var where catalogFlag
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "gc CATALOG",
		GroupID: groupCatalog,
		Short:   "Remove from a catalog what nothing refers to",
		Long: `Remove what nothing refers to. Every pushed version and every head stays, as do
an origin's last 100 indexes and whatever is less than a day old, so it is safe
beside a running push. In a registry it deletes the tags that writers have
finished with, and the registry's own collection frees the space.`,
		Example: `  bundlectl gc s3://addons --dry-run
  bundlectl gc oci://registry.example/addons`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			address, err := where.addressFrom(args)
			if err != nil {
				return err
			}
			s, err := a.openCatalog(cmd.Context(), address, catalog.Mirror)
			if err != nil {
				return err
			}
			defer discard(s)
			r, err := gc.Run(cmd.Context(), s, gc.Options{
				DryRun: dryRun, Client: client.Options{MaxIndexBytes: a.maxIndexBytes},
				Waiting: func() { a.notef("waiting for a mirror run to finish") },
			})
			if err == nil {
				err = s.Close(cmd.Context())
			}
			if err != nil {
				return err
			}
			return a.report(r, func(p *printer) { printCollected(p, r) })
		},
	}
	where.add(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list what would be removed, and remove nothing")
	return cmd
}

func printCollected(p *printer, r *gc.Report) {
	did, what := "Removed", count(len(r.Removed), "file")+" ("+byteSize(r.Bytes)+")"
	if strings.HasPrefix(r.Catalog, "oci://") {
		what = count(len(r.Removed), "tag")
	}
	if r.DryRun {
		did = "Would remove"
		for _, name := range r.Removed {
			p.linef("%s", name)
		}
	}
	p.linef("%s %s from %s", did, what, r.Catalog)
	if r.Spared > 0 {
		p.linef("%d more will go once they are a day old", r.Spared)
	}
}
