package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog/doctor"
)

func init() { register(newDoctor) }

func newDoctor(a *app) *cobra.Command {
	var where catalogFlag
	cmd := &cobra.Command{
		Use:     "doctor CATALOG",
		GroupID: groupCatalog,
		Short:   "Test whether a registry, bucket or directory can hold a catalog",
		Long: `Try what a catalog needs of its store: signing in, creating a repository, media
types, listing lag, conditional writes, deletes and rate limits. Then say whether
the store can be an origin or a mirror, and with which flags.

It writes only in a scratch repository or folder named bundlectl-doctor, and
cleans up. The catalog need not exist. The exit status is 1 if the store can be
neither an origin nor a mirror.`,
		Example: `  bundlectl doctor oci://registry.example/addons
  bundlectl doctor 's3://addons?endpoint=https://s3.example'`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			address, err := where.addressFrom(args)
			if err != nil {
				return err
			}
			opts, err := a.optionsFor(address)
			if err != nil {
				return err
			}
			r, err := doctor.Run(cmd.Context(), address, opts)
			if r == nil {
				return err
			}
			return cmp.Or(a.report(r, func(p *printer) { printDoctor(p, r) }), err)
		},
	}
	where.add(cmd)
	return cmd
}

func printDoctor(p *printer, r *doctor.Report) {
	for _, check := range r.Checks {
		p.row(string(check.Status), check.Name, check.Detail)
	}
	p.linef("")
	switch {
	case r.Origin && r.Mirror:
		p.linef("%s can be an origin or a mirror.", r.Catalog)
	case r.Origin:
		p.linef("%s can be an origin, but not a mirror.", r.Catalog)
	case r.Mirror:
		p.linef("%s can be a mirror, but not an origin.", r.Catalog)
	default:
		p.linef("%s can be neither an origin nor a mirror.", r.Catalog)
	}
	if r.StandardConfigType && (r.Origin || r.Mirror) {
		p.linef("Pass --standard-config-type to every push or import of a bundle that is to go there.")
	}
	for _, place := range r.LeftBehind {
		p.linef("Left behind, to delete by hand: %s", place)
	}
}
