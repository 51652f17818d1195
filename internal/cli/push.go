package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/base/shell"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

func init() { register(newPush) }

type pushFlags struct {
	catalogFlag
	write    writeFlags
	source   sourceFlags
	percent  percentFlag
	channels []string
	repack   bool
}

func newPush(a *app) *cobra.Command {
	var f pushFlags
	cmd := &cobra.Command{
		Use:   "push SOURCE|FILE... CATALOG",
		Short: "Pack sources and publish them in a catalog",
		Long: `Pack sources, or take packed files, and store them in a catalog: a directory,
oci://HOST/PATH, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX. With --catalog or
BUNDLECTL_CATALOG, the last argument may be left out.

Every source is checked before anything is written, and versions that the catalog
has already are skipped, or repaired if it has lost a part of them.
Each --channel gets all of the bundles at once, or none.
With no --channel they are stored, and no cluster is offered them.`,
		Example: `  bundlectl push ./metallb oci://registry.example/addons --channel stable
  bundlectl push addons/* ./catalog --channel alpha --dry-run
  helm template ... | bundlectl push - ./catalog --name kong --version 2.38.0`,
		GroupID: groupPublish,
		Args:    takes(1, -1),
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), a, args) },
	}
	f.add(cmd)
	f.write.add(cmd)
	f.source.add(cmd)
	f.percent.add(cmd)
	cmd.Flags().StringSliceVar(&f.channels, "channel", nil, "add the bundles to this `channel`; repeatable")
	cmd.Flags().BoolVar(&f.repack, "repack", false,
		"if the version is taken by other content, use its next build number (1.2.3+1)")
	return cmd
}

func (f *pushFlags) run(ctx context.Context, a *app, args []string) error {
	sources, address, err := f.split(args)
	if err != nil {
		return err
	}
	opts := publish.PushOptions{Repack: f.repack}
	if opts.Rollout, err = f.percent.share(); err != nil {
		return err
	}
	if opts.Rollout != nil && len(f.channels) == 0 {
		return usagef("--percent needs a --channel")
	}
	if err := checkChannels(f.channels); err != nil {
		return err
	}
	items, err := f.packAll(ctx, a, sources, address)
	if err != nil {
		return err
	}
	err = f.write.publish(ctx, a, address, func(w *publish.Writer) (*publish.Report, error) {
		return w.Push(ctx, items, opts)
	})
	if err == nil && len(f.channels) == 0 {
		a.notef("no channel was changed; pass --channel, or see \"bundlectl channel add\"")
	}
	return err
}

// split tells the sources from the catalog. That is the last argument, unless
// --catalog names it or the last argument is itself a source.
func (f *pushFlags) split(args []string) (sources []string, address string, err error) {
	sources, last := args, args[len(args)-1]
	if f.catalog == "" && len(args) > 1 && !looksLikeSource(last) {
		sources, address = args[:len(args)-1], last
	}
	if slices.Contains(args[:len(args)-1], last) && address == "" && f.catalog == "" { // as in "push . ."
		return nil, "", usagef("the last argument must be the catalog, and %s is a source", last)
	}
	if i := slices.IndexFunc(sources, isCatalog); i >= 0 {
		return nil, "", usagef("%s is a catalog, not a source: write \"bundlectl push SOURCE... "+
			"%s --channel CHANNEL\"", sources[i], shell.Quote(sources[i]))
	}
	address = cmp.Or(address, flagOrEnv(f.catalog, "CATALOG"))
	if address == "" {
		return nil, "", usagef("the last argument must be the catalog, as in \"bundlectl push %s ./catalog\"; "+
			"or pass --catalog, or set BUNDLECTL_CATALOG", shell.Quote(last))
	}
	return sources, address, nil
}

// isCatalog reads the file, since an add-on may have a catalog.json of its own.
func isCatalog(path string) bool {
	data, err := os.ReadFile(filepath.Join(path, layout.CatalogPath))
	return err == nil && document.Unmarshal(data, "Catalog", new(channel.Catalog)) == nil
}

// looksLikeSource catches "push addons/*" with the catalog left out, which would
// otherwise turn the last add-on's folder into one.
func looksLikeSource(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return err == nil
	}
	entries, _ := os.ReadDir(path)
	return !isCatalog(path) && slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		name := e.Name()
		return !strings.HasPrefix(name, ".") && (filepath.Ext(name) == ".yaml" || filepath.Ext(name) == ".yml")
	})
}

// packAll packs every source, and reports all that fail.
func (f *pushFlags) packAll(ctx context.Context, a *app, sources []string, address string) ([]publish.Item, error) {
	opts, err := f.source.options(a)
	if err != nil {
		return nil, err
	}
	opts.Repack = f.repack
	opts.Published = func(ctx context.Context, addon, version string) (bundles []*bundle.Bundle, _ error) {
		reading := f.write
		reading.dryRun = true
		err := reading.write(ctx, a, address, func(w *publish.Writer) (err error) {
			bundles, err = w.Published(ctx, addon, version, f.repack)
			return err
		})
		return bundles, err
	}
	results, errs := parallel.Try(sources, min(runtime.GOMAXPROCS(0), 4), func(source string) (*pack.Result, error) {
		return packSource(ctx, source, opts)
	})
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	var items []publish.Item
	for i, result := range results {
		for _, b := range result.Reused {
			items = append(items, publish.Item{Bundle: b, Channels: f.channels})
		}
		if result.Reused != nil {
			continue
		}
		prefix := ""
		if len(sources) > 1 {
			prefix = sources[i] + ": "
		}
		a.explainPacking(prefix, result)
		for _, variant := range result.All() {
			items = append(items,
				publish.Item{Bundle: variant.Bundle, Compatibility: &variant.Compatibility, Channels: f.channels})
		}
	}
	return items, nil
}
