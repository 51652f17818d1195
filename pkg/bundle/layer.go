package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/pkg/manifest"
)

const manifestFile = "manifest.yaml"

// newLayer wraps the manifest in the one shape that Flux, Argo CD and oras all unpack.
func newLayer(yaml []byte) (Blob, error) {
	var buf bytes.Buffer
	zipped := gzip.NewWriter(&buf)
	archive := tar.NewWriter(zipped)
	if err := errors.Join(writeFile(archive, manifestFile, yaml), archive.Close(), zipped.Close()); err != nil {
		return Blob{}, fmt.Errorf("write the layer: %w", err)
	}
	layer := NewBlob(ocispec.MediaTypeImageLayerGzip, buf.Bytes())
	layer.Annotations = map[string]string{ocispec.AnnotationTitle: ".", "io.deis.oras.content.unpack": "true"}
	return layer, nil
}

// writeFile leaves out all that differs between machines: owner, time and umask.
func writeFile(archive *tar.Writer, name string, data []byte) error {
	header := &tar.Header{
		Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(data)),
		ModTime: time.Unix(0, 0), Format: tar.FormatUSTAR,
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := archive.Write(data)
	return err
}

// readLayer returns manifest.yaml. Any other entry is refused, since Flux would
// apply it though no yamlDigest covers it.
func readLayer(layer []byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(layer))
	if err != nil {
		return nil, fmt.Errorf("it is not gzip: %w", err)
	}
	archive := tar.NewReader(io.LimitReader(unzipped, maxLayerSize))
	header, err := archive.Next()
	switch {
	case err != nil:
		return nil, fmt.Errorf("it is no tar file with a %s: %s", manifestFile, err.Error())
	case header.Typeflag != tar.TypeReg || path.Clean(header.Name) != manifestFile:
		return nil, fmt.Errorf("it holds %.100q in place of the file %s", header.Name, manifestFile)
	case header.Size > manifest.MaxSize:
		return nil, fmt.Errorf("its %s is %d MiB, and the limit is %d MiB",
			manifestFile, header.Size>>20, manifest.MaxSize>>20)
	case header.Size > maxCompression*int64(len(layer)):
		return nil, fmt.Errorf("it is too small for a %s of %d bytes", manifestFile, header.Size)
	}
	yaml := make([]byte, header.Size)
	if _, err := io.ReadFull(archive, yaml); err != nil {
		return nil, fmt.Errorf("its %s is cut short: %s", manifestFile, err.Error())
	}
	if _, err := archive.Next(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("it holds more than %s", manifestFile)
	}
	return yaml, nil
}

// maxCompression is the best ratio that deflate can reach.
const maxCompression = 1032
