package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/verify"
	"bundlectl.dev/pkg/channel"
)

func init() { register(newVerify) }

func newVerify(a *app) *cobra.Command {
	var where catalogFlag
	var trusted trustFlags
	var receiptFile string
	cmd := &cobra.Command{
		Use:     "verify CATALOG",
		GroupID: groupCatalog,
		Short:   "Check every head, digest and static view of a catalog",
		Long: `Read a whole catalog, and name what is missing or damaged. With --trust, every
channel must be signed as well. The exit status is 4 if anything is wrong.`,
		Example: `  bundlectl verify site.tar --trust release.pub
  bundlectl verify oci://inside.example/addons --receipt mirror.json`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			address, err := where.addressFrom(args)
			if err != nil {
				return err
			}
			opts, err := trusted.clientOptions(a, address)
			if err != nil {
				return err
			}
			s, err := a.openCatalog(cmd.Context(), address, catalog.Read)
			if err != nil {
				return err
			}
			defer discard(s)
			r, err := verify.Run(cmd.Context(), s, verify.Options{Client: opts, IndexPage: indexPage})
			if err != nil {
				return err
			}
			a.warn(r.Warnings...)
			if err := r.Err(); err != nil {
				if r.MissingImages > 0 {
					err = fmt.Errorf("%w\nTo fetch the images, run mirror for those bundles with --images", err)
				}
				if r.Role != channel.Origin && len(r.Problems) > r.MissingImages {
					err = fmt.Errorf("%w\nTo repair a mirror, run the command that made it again, with --repair", err)
				}
				return errors.Join(a.report(r, func(*printer) {}), err)
			}
			if receiptFile != "" && r.Role != channel.Mirror {
				return fmt.Errorf("%s is an origin, and only a mirror has a receipt: leave out --receipt", r.Catalog)
			}
			if err := closeWithReceipt(cmd.Context(), s, receiptFile); err != nil {
				return err
			}
			return a.report(r, func(p *printer) { printVerified(p, r) })
		},
	}
	cmd.Flags().StringVar(&receiptFile, "receipt", "",
		"save the list of what a mirror holds in this `file`, for mirror --since")
	where.add(cmd)
	trusted.add(cmd)
	return cmd
}

func printVerified(p *printer, r *verify.Report) {
	p.linef("%s is a sound %s: %s, %s, %s, %s", r.Catalog, r.Role,
		count(r.Checked.Bundles, "bundle"), count(r.Checked.Images, "image"),
		count(r.Checked.Blobs, "blob"), count(r.Checked.Views, "view"))
	signature := "signature not checked"
	if r.Trusted {
		signature = "signed by a trusted key"
	}
	for _, c := range r.Channels {
		p.linef("channel %s: sequence %d, %s", c.Name, c.Sequence, signature)
	}
	if r.NotMirrored > 0 {
		p.linef("left out of this mirror: %s", count(r.NotMirrored, "bundle"))
	}
	if r.ImageRegistry != "" {
		p.linef("the views name images below %s", r.ImageRegistry)
	}
}
