package client

import (
	"context"
	"errors"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

const parallelBundles = 8

// Bundle fetches a picked bundle and checks it against the pick. Its YAML field
// is the manifest, and its Config holds the install plan, if it has one: hooks,
// parameters and generated secrets. See [bundle.Config.NeedsInstaller] before
// applying the manifest alone.
func (c *Client) Bundle(ctx context.Context, pick channel.Pick) (*bundle.Bundle, error) {
	b, err := bundle.Load(ctx, pick.Bundle(), c.fetcher(pick.Name))
	if err == nil {
		err = matches(&b.Config, pick)
	}
	if err != nil {
		return nil, c.bundleError(ctx, pick, err)
	}
	return b, nil
}

// Config fetches what a picked bundle says of itself, without its manifest.
func (c *Client) Config(ctx context.Context, pick channel.Pick) (*bundle.Config, error) {
	config, err := bundle.LoadConfig(ctx, pick.Bundle(), c.fetcher(pick.Name))
	if err == nil {
		err = matches(config, pick)
	}
	if err != nil {
		return nil, c.bundleError(ctx, pick, err)
	}
	return config, nil
}

// Bundles fetches several picks side by side, and returns them in order.
func (c *Client) Bundles(ctx context.Context, picks []channel.Pick) ([]*bundle.Bundle, error) {
	return parallel.Map(ctx, picks, parallelBundles, c.Bundle)
}

// Exact finds one version, whatever its range and even if it is yanked, and
// returns its entry too if the named channel has one. With a Verifier the
// channel must have it, since nothing else vouches for it. Without one, any
// version that was pushed to the catalog will do. Of a version that has variants,
// it finds the one for the newest Kubernetes.
func (c *Client) Exact(ctx context.Context, name, addon, version string) (channel.Pick, *channel.Entry, error) {
	ch, err := c.Channel(ctx, name, addon)
	switch {
	case err == nil:
		if variants := ch.Variants(addon, version); len(variants) > 0 {
			e := newestVariant(variants)
			return e.Pick(addon), e, nil
		}
		if ch.Purged(addon, version) {
			return channel.Pick{}, nil, fmt.Errorf("%s@%s %w: it was purged: %q",
				addon, version, ErrNotFound, ch.YankOf(addon, version).Reason)
		}
		if c.opts.Verifier != nil {
			return channel.Pick{}, nil, fmt.Errorf("%w: %s@%s is not in the signed index of channel %s",
				trust.ErrUntrusted, addon, version, name)
		}
	case c.opts.Verifier != nil || !errors.Is(err, ErrNotFound):
		return channel.Pick{}, nil, err
	}
	pick, err := c.Pushed(ctx, addon, version)
	return pick, nil, err
}

func newestVariant(variants []channel.Entry) *channel.Entry {
	newest := &variants[0]
	for i, e := range variants {
		if e.Kubernetes.IsEmpty() {
			continue
		}
		if newest.Kubernetes.IsEmpty() || e.Kubernetes[0].From.Compare(newest.Kubernetes[0].From) > 0 {
			newest = &variants[i]
		}
	}
	return newest
}

// Pushed finds a version by its tag, which no signature covers. The pick has no
// YAMLDigest.
func (c *Client) Pushed(ctx context.Context, addon, version string) (channel.Pick, error) {
	pick := channel.Pick{Name: addon, Version: version}
	d, err := c.source.Tag(ctx, addon, bundle.Tag(version))
	if errors.Is(err, ErrNotFound) {
		return pick, fmt.Errorf("%s %w in %s", pick, ErrNotFound, c.source)
	} else if err != nil {
		return pick, fmt.Errorf("%s: %w", pick, err)
	}
	pick.Ref = channel.Ref{Digest: d.Digest, Size: d.Size}
	return pick, nil
}

func (c *Client) fetcher(repo string) bundle.Fetch {
	return func(ctx context.Context, d ocispec.Descriptor) ([]byte, error) { return c.fetch(ctx, repo, d) }
}

func matches(config *bundle.Config, pick channel.Pick) error {
	switch {
	case config.Name != pick.Name || config.Version != pick.Version:
		return fmt.Errorf("%w: %s is %s@%s", bundle.ErrIntegrity, pick.Digest, config.Name, config.Version)
	case pick.YAMLDigest != "" && config.YAMLDigest != pick.YAMLDigest:
		return fmt.Errorf("%w: its manifest has the digest %s, want %s",
			bundle.ErrIntegrity, config.YAMLDigest, pick.YAMLDigest)
	}
	return nil
}

func (c *Client) bundleError(ctx context.Context, pick channel.Pick, err error) error {
	if errors.Is(err, ErrNotFound) && c.isMirror(ctx) {
		return fmt.Errorf("%s is %w: %s holds only part of its origin; "+
			"mirror again with this add-on and Kubernetes version selected", pick, ErrNotMirrored, c.source)
	}
	return fmt.Errorf("%s: %w", pick, err)
}
