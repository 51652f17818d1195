package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/server/web"
	"bundlectl.dev/pkg/channel"
)

func init() {
	register(newMirror)
	addHint(mirror.ErrIsOrigin,
		"--force turns it into a mirror or, with --writable, replaces the channels that both have.")
	addHint(mirror.ErrConflict, "To replace what is there, pass --force.")
	addHint(mirror.ErrOtherChannel, "Select it too and pass --repair, or drop it with --prune.")
	addHint(mirror.ErrUnknownRole, "If the destination is a mirror, run again with --repair --force.")
	addHint(mirror.ErrDamaged, "Run again with --repair.")
	addHint(mirror.ErrLostHead, "Repair the source, or name the channels to keep with --channel.")
	addHint(mirror.ErrNoChannels, "Versions that are in no channel are copied only by --writable.")
	addHint(mirror.ErrNotFetching, "--image-source and --refresh-images need --images.")
	addHint(mirror.ErrTooManyViews,
		"Write fewer with --views, --keep, --kubernetes, --addon or --channel, or raise --max-files.")
	addHint(mirror.ErrNoImages, "Pass --images, or leave out --platform.")
}

type mirrorFlags struct {
	trustFlags
	mirror.Options
	images                 bool
	views                  []string
	since, receipt, layout string
}

func newMirror(a *app) *cobra.Command {
	var f mirrorFlags
	cmd := &cobra.Command{
		Use:     "mirror FROM TO",
		GroupID: groupCatalog,
		Short:   "Copy channels to a directory, bucket, registry, git repository or .tar file",
		Long: `Copy channels from one catalog to another. FROM is any catalog, a server or a
static host. TO is a directory, a .tar file, oci://, s3://, gs:// or git+URL.

Only what TO lacks is copied, so a run that was stopped is resumed by running it
again. A directory, bucket or git mirror also gets the server's routes as files,
which any static host can serve. Signed channels stay signed, and no private key
is needed. Container images are fetched only with --images.

TO remembers --images, --platform, --image-source, --image-layout, --views and
--image-registry, until a later run gives that flag again.`,
		Example: `  bundlectl mirror oci://registry.example/addons s3://site-addons --channel stable
  bundlectl mirror oci://registry.example/addons site.tar --images --kubernetes ">=1.30" --keep 2
  bundlectl mirror site.tar oci://inside.example/addons --receipt mirror.json
  bundlectl mirror oci://registry.example/addons delta.tar --images --since mirror.json`,
		Args: takes(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.complete(a, cmd, args[0], args[1]); err != nil {
				return err
			}
			return f.run(cmd, a, args[0], args[1])
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.Channels, "channel", nil, "copy this `channel`; repeatable (default: all)")
	flags.StringSliceVar(&f.Addons, "addon", nil, "copy this `add-on` and what it requires; repeatable (default: all)")
	flags.StringVar(&f.Kubernetes, "kubernetes", "", "copy only what clusters in this `range` can run")
	flags.IntVar(&f.Keep, "keep", 0, "copy only each minor's `N` newest fitting versions")
	flags.BoolVar(&f.images, "images", false,
		"fetch the images that the bundles use (default: only those that FROM holds)")
	flags.StringSliceVar(&f.Platforms, "platform", nil,
		"copy only this `OS/ARCH` of images that are not pinned by digest, or all; repeatable")
	flags.StringArrayVar(&f.ImageSources, "image-source", nil,
		"pull images whose names start with OLD from NEW instead, given as `OLD=NEW`, or none; repeatable")
	flags.BoolVar(&f.RefreshImages, "refresh-images", false,
		"fetch images that TO holds again if their tags or signatures have changed")
	flags.StringSliceVar(&f.views, "views", []string{"channels", "operator", "kops"},
		"`routes` to write as files, or none")
	flags.StringVar(&f.View.ImageRegistry, "image-registry", "",
		"in the files of --views, rewrite image references to this `HOST/PATH`, or none")
	flags.StringVar(&f.layout, "image-layout", "nested",
		"`layout` of images in a registry: nested, or flat where it limits the depth of paths")
	flags.IntVar(&f.MaxViews, "max-files", 0,
		fmt.Sprintf("refuse to hold more than `N` files of --views (default %d)", mirror.DefaultMaxViews))
	flags.StringVar(&f.since, "since", "", "leave out what this `file` from --receipt lists")
	flags.StringVar(&f.receipt, "receipt", "", "save the list of what TO holds in this `file`, for a later --since")
	flags.BoolVar(&f.Prune, "prune", false, "remove from TO all that is not selected")
	flags.BoolVar(&f.Writable, "writable", false, "copy everything, and make TO an origin")
	flags.BoolVar(&f.Repair, "repair", false, "read all that TO holds, and replace what is missing or damaged")
	flags.BoolVar(&f.Force, "force", false, "write over an origin, or take a mirror back to an older head")
	flags.BoolVar(&f.DryRun, "dry-run", false, "say what would be copied, with sizes, and write nothing")
	f.add(cmd)
	return cmd
}

// complete turns the flags into options.
func (f *mirrorFlags) complete(a *app, cmd *cobra.Command, from, to string) (err error) {
	switch {
	case from == to:
		return usagef("FROM and TO are the same catalog")
	case cmd.Flags().Changed("keep") && f.Keep < 1:
		return usagef("--keep must be at least 1")
	case cmd.Flags().Changed("max-files") && f.MaxViews < 1:
		return usagef("--max-files must be at least 1")
	case f.layout != "nested" && f.layout != "flat":
		return usagef("--image-layout %q: want nested or flat", f.layout)
	case f.images:
		f.Images = mirror.AllImages
	case cmd.Flags().Changed("images"):
		f.Images = mirror.NoImages
	}
	unset := func(flag string) bool { return !cmd.Flags().Changed(flag) }
	f.Inherit = mirror.Inherit{
		Images: unset("images"), Platforms: unset("platform"), ImageSources: unset("image-source"),
		FlatImages: unset("image-layout"), Views: unset("views"), ImageRegistry: unset("image-registry"),
	}
	f.FlatImages = f.layout == "flat"
	f.Platforms = slices.DeleteFunc(f.Platforms, func(platform string) bool { return platform == "all" })
	f.ImageSources = slices.DeleteFunc(f.ImageSources, func(pair string) bool { return pair == "none" })
	if f.View.ImageRegistry == "none" {
		f.View.ImageRegistry = ""
	}
	for _, name := range slices.DeleteFunc(f.views, func(name string) bool { return name == "none" }) {
		family, err := routes.ParseFamily(name)
		if err != nil {
			return usagef("--views: %w, or none", err)
		}
		f.Views = append(f.Views, family)
	}
	if f.since != "" {
		if f.Since, err = receipt.ReadFile(f.since); err != nil {
			return err
		}
	}
	if err := errors.Join(f.Check(), f.checkCombinations()); err != nil {
		return usageError{err}
	}
	if f.Client, err = f.clientOptions(a, from); err != nil {
		return err
	}
	network, err := a.catalogOptions()
	if err != nil {
		return err
	}
	f.Policy, f.IndexPage, f.Progress = network.Policy, indexPage, &mirror.Progress{}
	f.Waiting = func() { a.notef("waiting for another run to finish") }
	f.Registry, err = network.Registry()
	return err
}

func (f *mirrorFlags) checkCombinations() error {
	selects := len(f.Channels)+len(f.Addons)+f.Keep > 0 || f.Kubernetes != "" || f.Since != nil
	switch {
	case f.Writable && selects:
		return errors.New("--writable copies the whole catalog, " +
			"so it cannot go with --channel, --addon, --kubernetes, --keep or --since")
	case f.Since != nil && f.Since.IsDelta():
		return errors.New("--since needs the receipt of the site, and this is the receipt of a delta")
	case f.Images == mirror.NoImages && len(f.Platforms) > 0:
		return errors.New("--platform cannot go with --images=false")
	}
	return nil
}

func indexPage(channels []*channel.Channel, has func(string) bool) ([]byte, error) {
	return web.StaticIndex(channels, web.StaticOptions{Has: has})
}

func (f *mirrorFlags) run(cmd *cobra.Command, a *app, fromAddress, toAddress string) error {
	ctx, use := cmd.Context(), catalog.Mirror
	if f.Writable {
		use = catalog.Publish
	}
	from, err := a.openCatalog(ctx, fromAddress, catalog.Read)
	if err != nil {
		return err
	}
	defer discard(from)
	to, err := a.openCatalog(ctx, toAddress, use)
	if err != nil {
		return err
	}
	defer discard(to)
	if f.View.ImageRegistry != "" && (!mirror.HasViews(to) || f.Writable || f.Since != nil || len(f.Views) == 0) {
		a.warn("--image-registry changes static views, and this run writes none; " +
			"give it to the server, to render, or to the mirror that is served")
	}

	stop := a.showProgress(f.Progress)
	report, failed := mirror.Run(ctx, from, to, f.Options)
	stop()
	if errors.Is(failed, mirror.ErrSameCatalog) || errors.Is(failed, mirror.ErrNotFetching) {
		return usageError{failed}
	} else if failed != nil && !errors.As(failed, new(*mirror.ImagesError)) {
		return failed
	}
	if !f.DryRun {
		if err := closeWithReceipt(ctx, to, f.receipt); err != nil {
			return err
		}
	}
	if missing := report.MissingImages; len(missing) > 0 {
		report.Warnings = append(report.Warnings, describeMissingImages(missing))
	}
	a.warn(report.Warnings...)
	a.warn(describeGaps(report.Gaps)...)
	return errors.Join(a.report(report, func(p *printer) { printMirror(p, report) }), failed)
}

// closeWithReceipt keeps a store's writes, and then saves its receipt if a file is named.
func closeWithReceipt(ctx context.Context, s store.Store, file string) error {
	if file == "" {
		return s.Close(ctx)
	}
	data, err := receipt.ReadRaw(ctx, s)
	if err = errors.Join(err, s.Close(ctx)); err != nil {
		return err
	}
	return atomicfile.Write(file, data, 0o666)
}

// discard frees a store, and drops the writes that it still holds back.
func discard(s store.Store) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.Close(ctx)
}
