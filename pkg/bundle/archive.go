package bundle

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/pkg/manifest"
)

const (
	maxArchiveSize    = maxManifestSize + maxConfigSize + maxLayerSize + 1<<20
	maxArchiveEntries = 256
)

// WriteArchive writes the bundle as an OCI image layout in a tar file, tagged
// with its version, as oras, skopeo and crane read one.
func (b *Bundle) WriteArchive(w io.Writer) error { return WriteVariants(w, []*Bundle{b}) }

// WriteVariants is like [Bundle.WriteArchive], for all the variants of a version.
func WriteVariants(w io.Writer, variants []*Bundle) error {
	var tagged []ocispec.Descriptor
	var blobs []Blob
	for _, b := range variants {
		d := b.Manifest.Descriptor
		d.Annotations = map[string]string{ocispec.AnnotationRefName: Tag(b.Config.Version)}
		tagged = append(tagged, d)
		for _, blob := range []Blob{b.Manifest, b.ConfigBlob, b.Layer} {
			if !slices.ContainsFunc(blobs, func(o Blob) bool { return o.Digest == blob.Digest }) {
				blobs = append(blobs, blob)
			}
		}
	}
	index, indexErr := json.Marshal(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex,
		Manifests: tagged,
	})
	layout, layoutErr := json.Marshal(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
	if err := errors.Join(indexErr, layoutErr); err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	if err := writeFile(archive, ocispec.ImageLayoutFile, layout); err != nil {
		return err
	}
	if err := writeFile(archive, ocispec.ImageIndexFile, index); err != nil {
		return err
	}
	for _, blob := range blobs {
		if err := writeFile(archive, blobPath(blob.Descriptor), blob.Data); err != nil {
			return err
		}
	}
	return archive.Close()
}

// ReadArchive reads what WriteArchive wrote, or another tool's copy of it, and
// checks every digest.
func ReadArchive(r io.Reader) (*Bundle, error) {
	variants, err := ReadVariants(r)
	if err != nil {
		return nil, err
	}
	if len(variants) > 1 {
		return nil, fmt.Errorf("the archive holds %d variants for different Kubernetes versions, and one is needed "+
			"here: push it to a catalog, or pack it for a narrower range", len(variants))
	}
	return variants[0], nil
}

// ReadVariants is like [ReadArchive], but also takes an archive with several variants of one version.
func ReadVariants(r io.Reader) ([]*Bundle, error) {
	files, err := readFiles(r)
	if err != nil {
		return nil, err
	}
	notPacked := fmt.Errorf("%w: not a packed bundle: it needs an %s that lists one manifest, or the variants of "+
		"one version",
		ErrIntegrity, ocispec.ImageIndexFile)
	var index ocispec.Index
	if err := json.Unmarshal(files[ocispec.ImageIndexFile], &index); err != nil || len(index.Manifests) == 0 {
		return nil, notPacked
	}
	var variants []*Bundle
	size := 0
	for _, d := range index.Manifests {
		b, err := Load(context.Background(), d, func(_ context.Context, d ocispec.Descriptor) ([]byte, error) {
			data, found := files[blobPath(d)]
			if !found {
				return nil, fmt.Errorf("%w: the archive lacks %s", ErrIntegrity, d.Digest)
			}
			return data, nil
		})
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(variants, func(o *Bundle) bool { return !o.Config.isSibling(b.Config) }) {
			return nil, notPacked
		}
		variants = append(variants, b)
		size += len(b.YAML)
		if size > 4*manifest.MaxSize {
			return nil, fmt.Errorf("%w: its variants take more than %d MiB, the limit for an archive",
				ErrIntegrity, 4*manifest.MaxSize>>20)
		}
	}
	return variants, nil
}

// isSibling reports whether two configs are different variants of one version.
func (c Config) isSibling(o Config) bool {
	return c.Name == o.Name && c.Version != o.Version && BaseVersion(c.Version) == BaseVersion(o.Version) &&
		c.Variant != "" && o.Variant != ""
}

func readFiles(r io.Reader) (map[string][]byte, error) {
	files := map[string][]byte{}
	archive := tar.NewReader(r)
	left := int64(maxArchiveSize)
	for range maxArchiveEntries {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w: damaged tar file: %w", ErrIntegrity, err)
		}
		if header.Size > left {
			return nil, fmt.Errorf("%w: the archive is larger than %d MiB, the limit for a bundle",
				ErrIntegrity, maxArchiveSize>>20)
		}
		left -= header.Size
		if files[path.Clean(header.Name)], err = io.ReadAll(archive); err != nil {
			return nil, fmt.Errorf("%w: damaged tar file: %w", ErrIntegrity, err)
		}
	}
	return nil, fmt.Errorf("%w: not a packed bundle: it has more than %d entries", ErrIntegrity, maxArchiveEntries)
}

func blobPath(d ocispec.Descriptor) string {
	return path.Join(ocispec.ImageBlobsDir, d.Digest.Algorithm().String(), d.Digest.Encoded())
}
