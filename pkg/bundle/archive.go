package bundle

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	maxArchiveSize    = maxManifestSize + maxConfigSize + maxLayerSize + 1<<20
	maxArchiveEntries = 64
)

// WriteArchive writes the bundle as an OCI image layout in a tar file, tagged
// with its version, as oras, skopeo and crane read one.
func (b *Bundle) WriteArchive(w io.Writer) error {
	tagged := b.Manifest.Descriptor
	tagged.Annotations = map[string]string{ocispec.AnnotationRefName: Tag(b.Config.Version)}
	index, indexErr := json.Marshal(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex,
		Manifests: []ocispec.Descriptor{tagged},
	})
	layout, layoutErr := json.Marshal(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
	if err := errors.Join(indexErr, layoutErr); err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, file := range []struct {
		name string
		data []byte
	}{
		{ocispec.ImageLayoutFile, layout},
		{ocispec.ImageIndexFile, index},
		{blobPath(b.Manifest.Descriptor), b.Manifest.Data},
		{blobPath(b.ConfigBlob.Descriptor), b.ConfigBlob.Data},
		{blobPath(b.Layer.Descriptor), b.Layer.Data},
	} {
		if err := writeFile(archive, file.name, file.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

// ReadArchive reads what WriteArchive wrote, or another tool's copy of it, and
// checks every digest.
func ReadArchive(r io.Reader) (*Bundle, error) {
	files, err := readFiles(r)
	if err != nil {
		return nil, err
	}
	var index ocispec.Index
	if err := json.Unmarshal(files[ocispec.ImageIndexFile], &index); err != nil || len(index.Manifests) != 1 {
		return nil, fmt.Errorf("%w: not a packed bundle: it needs an %s that lists one manifest", ErrIntegrity, ocispec.ImageIndexFile)
	}
	return Load(context.Background(), index.Manifests[0], func(_ context.Context, d ocispec.Descriptor) ([]byte, error) {
		data, found := files[blobPath(d)]
		if !found {
			return nil, fmt.Errorf("%w: the archive lacks %s", ErrIntegrity, d.Digest)
		}
		return data, nil
	})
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
			return nil, fmt.Errorf("%w: the archive is larger than %d MiB, the limit for a bundle", ErrIntegrity, maxArchiveSize>>20)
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
