package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
)

// attachment is something that may be attached to a manifest.
type attachment struct {
	subject digest.Digest
	// suffix ends the tag of a cosign 2 signature, attestation or SBOM. It is
	// empty for the list of referrers, which is where cosign 3 puts all three.
	suffix string
	root   *node
}

func (a *attachment) tag() string { return registry.ReferrersTag(a.subject) + a.suffix }

// addSignatures adds what is attached to each manifest of an image, and to the
// referrers in their turn: an SBOM may be signed too. Referrers are always
// listed under the fallback tag, which also keeps them from garbage collection.
func addSignatures(ctx context.Context, j *job, source imageSource) error {
	seen := map[digest.Digest]bool{}
	for subjects := j.roots[:1:1]; len(subjects) > 0; {
		var possible []*attachment
		for n := range walk(subjects) {
			if registry.IsManifest(n.MediaType) && !seen[n.Digest] {
				seen[n.Digest] = true
				for _, suffix := range []string{".sig", ".att", ".sbom", ""} {
					possible = append(possible, &attachment{subject: n.Digest, suffix: suffix})
				}
			}
		}
		err := parallel.Each(ctx, possible, 4, func(ctx context.Context, a *attachment) error {
			return a.find(ctx, j, source)
		})
		if err != nil {
			return fmt.Errorf("its signatures: %w", err)
		}
		subjects = nil
		for _, a := range possible {
			if a.root == nil {
				continue
			}
			j.tag(a.tag(), a.root)
			if a.suffix == "" {
				subjects = append(subjects, a.root.children...)
			}
		}
	}
	return nil
}

func (a *attachment) manifest(ctx context.Context, source imageSource) (bundle.Blob, error) {
	if a.suffix == "" {
		if found, err := source.referrers(ctx, a.subject); !errors.Is(err, store.ErrNotFound) {
			return found, err
		}
	}
	return source.manifest(ctx, a.tag())
}

func (a *attachment) find(ctx context.Context, j *job, source imageSource) error {
	found, err := a.manifest(ctx, source)
	if err != nil {
		return ignore(err, store.ErrNotFound)
	}
	a.root, err = j.expandManifest(ctx, found)
	return err
}

// isSigned reports whether a manifest has a signature of cosign 2 or, among its referrers, of cosign 3.
func isSigned(ctx context.Context, source imageSource, subject digest.Digest) bool {
	if _, err := (&attachment{subject: subject, suffix: ".sig"}).manifest(ctx, source); err == nil {
		return true
	}
	index, err := (&attachment{subject: subject}).manifest(ctx, source)
	if err != nil {
		return false
	}
	// Registries differ in the type that they list for a signature, so any referrer counts.
	referrers, _ := store.Children(index)
	return len(referrers) > 0
}
