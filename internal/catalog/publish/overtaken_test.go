package publish_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// overtaken lets a rival go first, just before one of the store's methods.
type overtaken struct {
	store.Store
	before string
	rival  func()
}

func (s overtaken) Head(ctx context.Context, name string) ([]byte, error) {
	if s.before == "Head" {
		s.rival()
	}
	return s.Store.Head(ctx, name)
}

func (s overtaken) Claim(
	ctx context.Context, addon, tag string, manifest bundle.Blob, blobs ...bundle.Blob,
) (ocispec.Descriptor, error) {
	if s.before == "Claim" {
		s.rival()
	}
	return s.Store.Claim(ctx, addon, tag, manifest, blobs...)
}

func TestAnOvertakenPushEndsAsIfItHadComeSecond(t *testing.T) {
	const theirs = "app@1.0.0; >=1.20"
	same := build(t, theirs)
	respelt := must(bundle.New(same.Config.Metadata, must(same.Objects())(t), bundle.Options{StandardConfigType: true}))(t)
	for _, before := range []string{"Head", "Claim"} {
		push := func(t *testing.T, ours *bundle.Bundle) (*publish.Report, error) {
			o := newOrigin(t)
			late := &origin{t: t, store: overtaken{o.store, before, sync.OnceFunc(func() { o.push("stable", theirs) })}}
			report, err := late.writer().Push(t.Context(), []publish.Item{{Bundle: ours, Channels: []string{"stable"}}}, publish.PushOptions{})
			if got := o.channel("stable").Entry("app", "1.0.0").Digest; got != same.Manifest.Digest {
				t.Errorf("the channel has %s, want the rival's artifact", got)
			}
			return report, err
		}
		t.Run("other content, before "+before, func(t *testing.T) {
			err := refuses(push(t, build(t, "app@1.0.0; >=1.21")))(t, "different Kubernetes ranges", "never changes")
			if !errors.Is(err, publish.ErrImmutable) {
				t.Errorf("got %v, want ErrImmutable", err)
			}
		})
		t.Run("the same content in another artifact, before "+before, func(t *testing.T) {
			if got := must(push(t, respelt))(t).Bundles[0]; got.Status != "unchanged" || got.Digest != same.Manifest.Digest {
				t.Errorf("got %+v, want the rival's artifact, unchanged", got)
			}
		})
	}
}
