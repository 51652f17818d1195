package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

func init() {
	addHint(bundle.ErrMissingParameter, "Pass --set NAME=VALUE, or give the value under parameters in an AddonList.")
}

// requestFlags are the flags of a command that takes add-ons by name, from a list or from a lock.
type requestFlags struct {
	readFlags
	files, set          []string
	lock, imageRegistry string
	cmd                 *cobra.Command
}

// addForVersions adds the flags of a command that stops once versions are chosen.
func (f *requestFlags) addForVersions(cmd *cobra.Command) {
	f.cmd = cmd
	f.readFlags.add(cmd)
	addListFlag(cmd, &f.files)
}

func (f *requestFlags) add(cmd *cobra.Command) {
	f.addForVersions(cmd)
	cmd.Flags().StringVar(&f.lock, "lock", "", "take the versions that this `file` from resolve --lock pins")
	cmd.Flags().StringVar(&f.imageRegistry, "image-registry", "", "rewrite every image reference to this `HOST/PATH`")
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "give a parameter a value, as `NAME=VALUE`; repeatable")
}

func addListFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVarP(files, "file", "f", nil,
		"AddonList `file` that names the add-ons, or - for standard input; several are merged in order")
}

func parseSet(assignments []string) (map[string]string, error) {
	values := map[string]string{}
	for _, assignment := range assignments {
		name, value, found := strings.Cut(assignment, "=")
		if earlier, repeated := values[name]; repeated && earlier != value {
			return nil, usagef("--set gives %.80q two values: keep one", name)
		} else if !found || name == "" {
			return nil, usagef("--set takes NAME=VALUE, not %.80q", assignment)
		}
		values[name] = value
	}
	return values, nil
}

// request has no list if neither arguments nor a file name add-ons.
func (f *requestFlags) request(a *app, args []string, purpose addon.Purpose) (req addon.Request, err error) {
	req = addon.Request{Catalog: flagOrEnv(f.catalog, "CATALOG"), ImageRegistry: f.imageRegistry, Purpose: purpose}
	if f.cmd.Flags().Changed("channel") {
		req.Channel = f.channel
	}
	if err := errors.Join(channel.CheckName(f.channel), bundle.CheckRegistry(f.imageRegistry)); err != nil {
		return req, usageError{err}
	}
	if req.Parameters, err = parseSet(f.set); err != nil {
		return req, err
	}
	switch {
	case len(args) > 0 && len(f.files) > 0:
		return req, usagef("name add-ons or pass -f, not both")
	case len(args) > 0 && f.lock != "":
		return req, usagef("--lock names the add-ons itself")
	case len(args) > 0:
		req.List, err = listOf(args)
	case len(f.files) > 0:
		req.List, err = readLists(a, f.files)
	}
	if err == nil && f.lock != "" {
		req.Lock, err = addon.ReadLock(f.lock)
	}
	return req, err
}

// namedRequest is for a command that does not take a whole channel.
func (f *requestFlags) namedRequest(a *app, args []string, purpose addon.Purpose) (addon.Request, error) {
	req, err := f.request(a, args, purpose)
	if err == nil && req.List == nil && req.Lock == nil {
		err = usagef("name an add-on, or pass -f with an AddonList or --lock with a lock")
	}
	return req, err
}

func listOf(args []string) (*addon.List, error) {
	for _, arg := range args {
		if _, _, err := splitRef(arg); err != nil {
			return nil, badNames(args, err)
		}
	}
	list, err := addon.Of(args...)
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

func readLists(a *app, files []string) (*addon.List, error) {
	var lists []*addon.List
	for i, file := range files {
		if slices.Contains(files[:i], file) {
			return nil, usagef("-f names %s twice", file)
		}
		list, err := readList(a, file)
		if err != nil {
			return nil, err
		}
		lists = append(lists, list)
	}
	return addon.Merge(lists...), nil
}

func readList(a *app, file string) (*addon.List, error) {
	if file != "-" {
		return addon.Read(file)
	}
	data, err := io.ReadAll(io.LimitReader(a.stdin, document.MaxTypedSize+1)) // Parse names the limit
	if err != nil {
		return nil, err
	}
	return addon.Parse("standard input", data)
}

// withSources calls do with the catalogs that the flags reach, closes them, and
// adds to do's error the flag that settles it.
func (f *requestFlags) withSources(ctx context.Context, a *app, do func(choose.Sources) error) error {
	network, err := a.catalogOptions()
	if err != nil {
		return err
	}
	var opened []*reader
	err = do(choose.Sources{Network: network, Open: func(ctx context.Context, address string) (*choose.Catalog, error) {
		r, err := f.trustFlags.open(ctx, a, address)
		if err != nil {
			return nil, err
		}
		opened = append(opened, r)
		return &choose.Catalog{Client: r.Client, Signed: r.verifier != nil}, nil
	}})
	for _, r := range opened {
		r.close(ctx)
	}
	switch {
	case errors.Is(err, choose.ErrNoCatalog):
		return usagef("%w: pass --catalog or set BUNDLECTL_CATALOG", err)
	case errors.Is(err, choose.ErrNeedsList):
		return fmt.Errorf("%w with -f", err)
	}
	return err
}

// stop is a point on the path from a request to objects: choose.Versions or choose.Objects.
type stop func(context.Context, addon.Request, addon.Cluster, choose.Sources) (*addon.Selection, error)

// run takes a request as far as a stop, and prints the warnings.
func (f *requestFlags) run(
	ctx context.Context, a *app, to stop, req addon.Request, cluster addon.Cluster,
) (selection *addon.Selection, err error) {
	err = f.withSources(ctx, a, func(sources choose.Sources) error {
		selection, err = to(ctx, req, cluster, sources)
		return err
	})
	if err != nil {
		return nil, err
	}
	a.warn(selection.Warnings...)
	for _, chosen := range selection.Addons {
		if len(f.keys) > 0 && chosen.Source != "" {
			a.warn(fmt.Sprintf("%s comes from %s, which no signature covers", chosen.Name, chosen.Source))
		}
	}
	for _, kept := range selection.Kept {
		if req.Purpose != addon.Install {
			a.notef("%s %s is required, and left out since the cluster has it already", kept.Name, kept.Version)
		}
	}
	return selection, nil
}
