package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// catalogFlag is --catalog.
type catalogFlag struct{ catalog string }

func (f *catalogFlag) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.catalog, "catalog", "",
		"`address` of the catalog: a directory or a URL ($BUNDLECTL_CATALOG)")
}

func (f *catalogFlag) address() (string, error) {
	if address := flagOrEnv(f.catalog, "CATALOG"); address != "" {
		return address, nil
	}
	return "", usagef("no catalog: pass --catalog or set BUNDLECTL_CATALOG")
}

// addressFrom is for a command whose last argument is a CATALOG that may be
// left to the flag. rest is that argument, or empty.
func (f *catalogFlag) addressFrom(rest []string) (string, error) {
	switch {
	case len(rest) > 0 && f.catalog != "":
		return "", usagef("name the catalog as an argument or with --catalog, not both")
	case len(rest) > 0:
		return rest[0], nil
	}
	address, err := f.address()
	if err != nil {
		return "", usagef("no catalog: name it as the last argument, pass --catalog or set BUNDLECTL_CATALOG")
	}
	return address, nil
}

// trustFlags say which heads a reader accepts.
type trustFlags struct {
	keys            []string
	minSequence     uint64
	allowExpiredFor string
}

func (f *trustFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.keys, "trust", nil,
		"accept only channels signed by this public `key`; repeatable ($BUNDLECTL_TRUST)")
	cmd.Flags().Uint64Var(&f.minSequence, "min-sequence", 0, "refuse a signed head below this `sequence`")
	cmd.Flags().StringVar(&f.allowExpiredFor, "allow-expired-for", "",
		"accept a signed head for this `time` past its expiry, such as 180d")
}

// newVerifier adds the environment's keys and the policy to what flags ask for.
// It returns nil where no key is trusted for the catalog.
func newVerifier(a *app, address string, keys []string, settings trust.Settings) (*trust.Verifier, error) {
	opts, err := a.catalogOptions()
	if err != nil {
		return nil, err
	}
	settings.Keys = trust.KeyFiles(catalog.TrustedKeys(keys)...)
	return trust.NewVerifier(opts.Policy, address, settings)
}

func (f *trustFlags) verifier(a *app, address string) (*trust.Verifier, error) {
	state, stateErr := trust.DefaultStateDir()
	settings := trust.Settings{MinSequence: f.minSequence, Memory: trust.FileMemory(state)}
	if f.allowExpiredFor != "" {
		var err error
		if settings.AllowExpiredFor, err = trust.ParseDuration(f.allowExpiredFor); err != nil {
			return nil, usagef("--allow-expired-for: %w", err)
		}
	}
	v, err := newVerifier(a, address, f.keys, settings)
	switch {
	case errors.Is(err, trust.ErrNoKeys):
		return nil, usagef("--min-sequence and --allow-expired-for apply to signed channels: pass --trust too")
	case v == nil:
		return nil, err
	}
	return v, stateErr
}

// reader is a catalog opened for verified reading.
type reader struct {
	*client.Client
	store store.Store
	// verifier is nil where no key is trusted.
	verifier *trust.Verifier
}

// close frees what a store holds. A reader has no write that could fail.
func (r *reader) close(ctx context.Context) { _ = r.store.Close(ctx) }

func (f *trustFlags) clientOptions(a *app, address string) (client.Options, error) {
	verifier, err := f.verifier(a, address)
	return client.Options{Verifier: verifier, StaleRetries: 3, MaxIndexBytes: a.maxIndexBytes}, err
}

func (f *trustFlags) open(ctx context.Context, a *app, address string) (*reader, error) {
	opts, err := f.clientOptions(a, address)
	if err != nil {
		return nil, err
	}
	s, err := a.openCatalog(ctx, address, catalog.Read)
	if err != nil {
		return nil, err
	}
	return &reader{client.FromSource(s, opts), s, opts.Verifier}, nil
}

// readFlags are the flags of a command that reads one channel of one catalog.
type readFlags struct {
	catalogFlag
	trustFlags
	channel string
}

func (f *readFlags) add(cmd *cobra.Command) {
	f.addWithoutChannel(cmd)
	cmd.Flags().StringVar(&f.channel, "channel", channel.Default, "`name` of the channel to read")
}

func (f *readFlags) addWithoutChannel(cmd *cobra.Command) {
	f.channel = channel.Default
	f.catalogFlag.add(cmd)
	f.trustFlags.add(cmd)
}

func (f *readFlags) open(ctx context.Context, a *app) (*reader, error) {
	if err := channel.CheckName(f.channel); err != nil {
		return nil, usageError{err}
	}
	address, err := f.address()
	if err != nil {
		return nil, err
	}
	return f.trustFlags.open(ctx, a, address)
}

// describe returns what packing ADDON@VERSION gave.
func (f *readFlags) describe(ctx context.Context, a *app, ref string) (*pack.Result, error) {
	bundles, err := f.fetchVariants(ctx, a, ref)
	if err != nil {
		return nil, err
	}
	variants := make([]*pack.Result, len(bundles))
	for i, b := range bundles {
		if variants[i], err = pack.Describe(b); err != nil {
			return nil, err
		}
	}
	result := *variants[len(variants)-1]
	if len(variants) > 1 {
		result.Variants = variants
	}
	return &result, nil
}

// fetchVariants returns the bundles of ADDON@VERSION, oldest Kubernetes first, and warns if it is yanked.
func (f *readFlags) fetchVariants(ctx context.Context, a *app, ref string) ([]*bundle.Bundle, error) {
	addon, version, err := exactRef(ref)
	if err != nil {
		return nil, err
	}
	r, err := f.open(ctx, a)
	if err != nil {
		return nil, err
	}
	defer r.close(ctx)
	pick, entry, err := r.Exact(ctx, f.channel, addon, version)
	if err != nil {
		return nil, err
	}
	a.warnYanked(f.channel, pick, entry)
	picks := []channel.Pick{pick}
	if entry != nil && pick.Version != version {
		ch, err := r.Channel(ctx, f.channel, addon)
		if err != nil {
			return nil, err
		}
		picks = nil
		for _, variant := range slices.Backward(ch.Variants(addon, version)) {
			picks = append(picks, variant.Pick(addon))
		}
	}
	return r.Bundles(ctx, picks)
}

func (a *app) warnYanked(name string, pick channel.Pick, entry *channel.Entry) {
	if entry != nil && entry.Yanked != nil {
		a.warn(fmt.Sprintf("%s is yanked from %s: %s", pick, name, entry.Yanked.Reason))
	}
}

// splitRef is bundle.SplitRef, with the way out for a path, a URL or an image's
// NAME:TAG in an add-on's place.
func splitRef(ref string) (addon, version string, err error) {
	addon, version, err = bundle.SplitRef(ref)
	name, tag, tagged := strings.Cut(ref, ":")
	switch {
	case err == nil:
	case strings.Contains(ref, "/"):
		err = fmt.Errorf("%s is not an add-on's name: give the name alone, "+
			"and say where it is with --catalog and --channel", ref)
	case tagged && bundle.CheckName(name) == nil:
		err = fmt.Errorf("%s: write the version after an @, as in %s@%s", ref, name, tag)
	}
	return addon, version, err
}

// exactRef reads ADDON@VERSION.
func exactRef(ref string) (addon, version string, err error) {
	addon, version, err = splitRef(ref)
	if err == nil && version == "" {
		err = fmt.Errorf("%s needs a version, as in %s@1.2.3", ref, addon)
	}
	if err == nil {
		version, err = bundle.NormalizeVersion(version)
	}
	if err != nil {
		return "", "", usageError{err}
	}
	return addon, version, nil
}
