package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// A push sets right what it finds wrong with the versions that it is about: a
// tag that has moved, and content that is gone.

// restoreTags points versions' tags back at what the channels offer. A registry
// has no compare-and-swap, so a stalled rival's write can move a tag long after
// it lost. It returns a warning for each tag that it found moved.
func (w *Writer) restoreTags(ctx context.Context, refs []Ref) ([]string, error) {
	listed, err := w.listedNear(ctx, refs)
	if err != nil {
		return nil, err
	}
	warnings, err := mapEach(ctx, listed, w.restoreTag)
	return slices.DeleteFunc(warnings, func(text string) bool { return text == "" }), err
}

func (w *Writer) restoreTag(ctx context.Context, want channel.Pick) (warning string, err error) {
	tagged, err := w.client.Pushed(ctx, want.Name, want.Version)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	if tagged.Digest != want.Digest {
		b, err := w.client.Bundle(ctx, want)
		if isLost(err) {
			return "", nil // only a push of that very content can mend it
		}
		if err == nil && !w.opts.DryRun {
			err = w.store.SetTag(ctx, want.Name, bundle.Tag(want.Version), b.Manifest)
		}
		if err != nil {
			return "", fmt.Errorf("the tag of %s does not name %s, which channels offer: %w", want, want.Digest, err)
		}
		warning = fmt.Sprintf("the tag of %s had moved or was gone; it goes back to %s, which channels offer",
			want, want.Digest)
	}
	w.tags.Store(want.String(), want)
	return warning, nil
}

// listedNear returns what the channels offer under these versions, and as
// the latest version before each that is new to them.
func (w *Writer) listedNear(ctx context.Context, refs []Ref) ([]channel.Pick, error) {
	if w.catalog == nil {
		return nil, nil
	}
	channels, err := mapEach(ctx, w.catalog.Channels, func(ctx context.Context, name string) (*channel.Channel, error) {
		ch, err := w.load(ctx, name, toRead, addonsOf(refs)...)
		if errors.Is(err, trust.ErrUntrusted) || errors.Is(err, channel.ErrNewer) || isLost(err) {
			return channel.Empty(name), nil // it has no say, and is refused later if it is to be written
		}
		return ch, err
	})
	if err != nil {
		return nil, err
	}
	var picks []channel.Pick
	seen := map[Ref]bool{}
	for _, ref := range refs {
		addon := ref.Addon
		for _, ch := range channels {
			e := ch.Entry(addon, ref.Version)
			if e == nil && len(ch.Entries(addon)) > 0 {
				e = &ch.Entries(addon)[0]
			}
			if e == nil || seen[Ref{addon, e.Version}] {
				continue
			}
			seen[Ref{addon, e.Version}] = true
			disagrees := func(other *channel.Channel) bool {
				rival := other.Entry(addon, e.Version)
				return rival != nil && rival.Ref != e.Ref
			}
			if !slices.ContainsFunc(channels, disagrees) {
				picks = append(picks, e.Pick(addon))
			}
		}
	}
	return picks, nil
}

// pushed is [client.Client.Pushed], with no request for a tag that restoreTag has seen to.
func (w *Writer) pushed(ctx context.Context, addon, version string) (channel.Pick, error) {
	if pick, ok := w.tags.Load(Ref{addon, version}.String()); ok {
		return pick.(channel.Pick), nil
	}
	return w.client.Pushed(ctx, addon, version)
}

// storedBundle returns the catalog's copy of a version. Whatever it shares with
// ours is not downloaded, and so need not be there.
func (w *Writer) storedBundle(ctx context.Context, stored channel.Pick, ours *bundle.Bundle) (*bundle.Bundle, error) {
	if stored.Digest == ours.Manifest.Digest {
		return ours, nil
	}
	b, err := bundle.Load(ctx, stored.Bundle(), func(ctx context.Context, d ocispec.Descriptor) ([]byte, error) {
		for _, blob := range blobsOf(ours) {
			if blob.Digest == d.Digest {
				return blob.Data, nil
			}
		}
		return store.Read(ctx, w.store, stored.Name, d, d.Size)
	})
	if isLost(err) {
		return nil, fmt.Errorf("%s is damaged in %s, and this push has other bytes, so it cannot mend it; "+
			"yank it and raise the version: %w", stored, w.store, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", stored, err)
	}
	return b, nil
}

// findLost notes the content of a stored upload that the catalog no longer has.
func (w *Writer) findLost(ctx context.Context, u *upload) error {
	u.lost = nil
	if !u.stored {
		return nil
	}
	for _, blob := range blobsOf(u.Bundle) {
		found, err := w.store.Stat(ctx, u.Bundle.Config.Name, blob.Digest)
		if isLost(err) || err == nil && found.Size != blob.Size {
			u.lost = append(u.lost, blob)
		} else if err != nil {
			return fmt.Errorf("%s: %w", pickOf(u.Bundle), err)
		}
	}
	return nil
}

// blobsOf returns a bundle's content, each before what names it.
func blobsOf(b *bundle.Bundle) []bundle.Blob { return []bundle.Blob{b.Layer, b.ConfigBlob, b.Manifest} }

func isLost(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, bundle.ErrIntegrity)
}
