package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon/addonlist"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/client"
)

// listFlags are the flags of a command that takes add-ons by name or from an AddonList.
type listFlags struct {
	readFlags
	file, imageRegistry string
}

func (f *listFlags) add(cmd *cobra.Command) {
	f.readFlags.add(cmd)
	cmd.Flags().StringVarP(&f.file, "file", "f", "", "AddonList `file` that names the add-ons, or - for standard input")
	cmd.Flags().StringVar(&f.imageRegistry, "image-registry", "", "move every image to this `HOST/PATH`")
}

// list returns the file's list, or the one that the arguments stand for.
func (f *listFlags) list(a *app, args []string) (*addonlist.List, error) {
	switch {
	case f.file != "" && len(args) > 0:
		return nil, usagef("name add-ons or pass -f, not both")
	case f.file != "":
		return readList(a, f.file)
	case len(args) == 0:
		return nil, usagef("name an add-on, or pass -f with an AddonList")
	}
	list, err := addonlist.Of(args...)
	if err != nil {
		return nil, badNames(args, err)
	}
	return list, nil
}

// badNames is the error for arguments that name no add-on.
func badNames(args []string, err error) error {
	if ext := filepath.Ext(args[0]); ext == ".yaml" || ext == ".json" {
		return usagef("to read an AddonList, pass -f %s", args[0])
	}
	return usageError{err}
}

func readList(a *app, file string) (*addonlist.List, error) {
	if file != "-" {
		return addonlist.Read(file)
	}
	data, err := io.ReadAll(io.LimitReader(a.stdin, 64<<20)) // Parse has a lower limit, and names it
	if err != nil {
		return nil, err
	}
	return addonlist.Parse("standard input", data)
}

// resolve completes opts, which describe the cluster, from the flags, and prints the warnings.
func (f *listFlags) resolve(ctx context.Context, a *app, list *addonlist.List, opts addonlist.Options) (_ *addonlist.Selection, err error) {
	if opts.Network, err = a.catalogOptions(); err != nil {
		return nil, err
	}
	opts.Catalog, opts.Channel, opts.ImageRegistry = flagOrEnv(f.catalog, "CATALOG"), f.channel, f.imageRegistry
	readers := map[string]*reader{}
	defer func() {
		for _, r := range readers {
			r.close(ctx)
		}
	}()
	opts.Open = func(ctx context.Context, address string) (*client.Client, error) {
		if readers[address] == nil {
			r, err := f.trustFlags.open(ctx, a, address)
			if err != nil {
				return nil, err
			}
			readers[address] = r
		}
		return readers[address].Client, nil
	}
	selection, err := list.Resolve(ctx, opts)
	if errors.Is(err, addonlist.ErrNoCatalog) {
		return nil, usagef("%w: pass --catalog or set BUNDLECTL_CATALOG", err)
	} else if err != nil {
		return nil, err
	}
	a.warn(selection.Warnings...)
	for _, addon := range selection.Addons {
		if len(f.keys) > 0 && addon.Source != "" {
			a.warn(fmt.Sprintf("%s comes from %s, which no signature covers", addon.Name, addon.Source))
		}
	}
	return selection, nil
}

// resolveOffline resolves as for an empty cluster. It asks the real one only
// for what the flags and the list leave to it.
func (f *listFlags) resolveOffline(ctx context.Context, a *app, list *addonlist.List, target *clusterFlags) (*addonlist.Selection, error) {
	version, err := target.version(ctx)
	if err != nil {
		return nil, err
	}
	return f.resolve(ctx, a, list, addonlist.Options{Kubernetes: version, Cluster: target.id, ConfigMaps: configMapsOf(target.Options)})
}

func configMapsOf(opts cluster.Options) addonlist.ConfigMapReader {
	return func(ctx context.Context, namespace, name string) (map[string][]byte, error) {
		c, err := apply.Connect(opts)
		if err != nil {
			return nil, fmt.Errorf("it is kept in ConfigMaps, and %w", err)
		}
		return c.ConfigMap(ctx, namespace, name)
	}
}
