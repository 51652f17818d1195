package addon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

const (
	// DefaultConfigMapNamespace holds bundles unless a reference says otherwise.
	DefaultConfigMapNamespace = "kube-system"

	// partSize leaves room, after base64, in the 256 KiB annotation that a
	// client-side `kubectl apply` copies an object into.
	partSize = 180 << 10
	maxParts = 512
	partKey  = "bundle.tar.part"
)

// ErrNoBundle marks a ConfigMap that [ConfigMaps] did not write.
var ErrNoBundle = errors.New("holds no bundle")

// ConfigMapReader returns the data and binaryData of a ConfigMap in the cluster.
type ConfigMapReader func(ctx context.Context, namespace, name string) (map[string][]byte, error)

// ConfigMaps returns ConfigMaps that hold a bundle, for an item's configMap to
// name. The first one, which names the rest, comes last, so that it is applied last.
func ConfigMaps(b *bundle.Bundle, namespace string) ([]manifest.Object, error) {
	var archive bytes.Buffer
	if err := b.WriteArchive(&archive); err != nil {
		return nil, err
	}
	parts := slices.Collect(slices.Chunk(archive.Bytes(), partSize))
	if len(parts) > maxParts {
		return nil, fmt.Errorf("%s would take %d ConfigMaps, and the limit is %d", b.Config.Name, len(parts), maxParts)
	}
	ref := ConfigMapRef{Namespace: namespace}.For(b.Config.Name)
	var objects []manifest.Object
	for n, part := range slices.Backward(parts) {
		content := map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap",
			"metadata": map[string]any{
				"name": ref.part(n), "namespace": ref.Namespace,
				"labels": map[string]any{"bundlectl.dev/bundle": b.Config.Name},
			},
			"binaryData": map[string]any{partKey: base64.StdEncoding.EncodeToString(part)},
		}
		if n == 0 {
			content["data"] = map[string]any{
				"version": b.Config.Version, "parts": strconv.Itoa(len(parts)),
				"digest": digest.FromBytes(archive.Bytes()).String(),
			}
		}
		objects = append(objects, manifest.Object{Content: content})
	}
	return objects, nil
}

// For fills in the defaults for an add-on.
func (r ConfigMapRef) For(addon string) ConfigMapRef {
	return ConfigMapRef{Namespace: cmp.Or(r.Namespace, DefaultConfigMapNamespace),
		Name: cmp.Or(r.Name, "bundlectl.bundle."+addon)}
}

func (r ConfigMapRef) part(n int) string {
	if n == 0 {
		return r.Name
	}
	return fmt.Sprintf("%s.%d", r.Name, n+1)
}

// Load returns the bundle, and the names of the ConfigMaps that hold it.
func (r ConfigMapRef) Load(ctx context.Context, read ConfigMapReader) (*bundle.Bundle, []string, error) {
	first, err := read(ctx, r.Namespace, r.Name)
	if err != nil {
		return nil, nil, err
	}
	parts, err := strconv.Atoi(string(first["parts"]))
	if err != nil || parts < 1 || parts > maxParts {
		return nil, nil, fmt.Errorf("ConfigMap %s/%s %w", r.Namespace, r.Name, ErrNoBundle)
	}
	archive, names := slices.Clone(first[partKey]), []string{r.Name}
	for n := 1; n < parts; n++ {
		data, err := read(ctx, r.Namespace, r.part(n))
		if err != nil {
			return nil, nil, fmt.Errorf("part %d of %d: %w", n+1, parts, err)
		}
		archive, names = append(archive, data[partKey]...), append(names, r.part(n))
	}
	if digest.FromBytes(archive).String() != string(first["digest"]) {
		return nil, nil, fmt.Errorf("%w: the parts of ConfigMap %s/%s are damaged or of different bundles; "+
			"apply them all again", bundle.ErrIntegrity, r.Namespace, r.Name)
	}
	b, err := bundle.ReadArchive(bytes.NewReader(archive))
	return b, names, err
}
