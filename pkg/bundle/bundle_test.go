package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/manifest"
)

const sampleYAML = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.org}
spec: {group: example.org, names: {kind: Widget}, versions: [{name: v1, served: true}, {name: v0, served: false}]}
---
{apiVersion: example.org/v1, kind: Widget, metadata: {name: w}, spec: {image: "a.example/w:1"}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: g}}
`

func sampleBundle(t testing.TB, meta Metadata) *Bundle {
	t.Helper()
	objects, err := manifest.Parse("f.yaml", []byte(sampleYAML))
	if err != nil {
		t.Fatal(err)
	}
	b, err := New(meta, objects, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

var sampleMeta = Metadata{Name: "widgets", Version: "1.0.0"}

func TestConfigHoldsTheFacts(t *testing.T) {
	b := sampleBundle(t, Metadata{Name: "widgets", Version: "v1", Kubernetes: " >=1.25  <1.30", ExtraImages: []string{"z:1"}, Requires: []Requirement{{"b", ""}, {"a", ">=1"}}})
	want := Config{
		APIVersion: document.APIVersion, Kind: configKind, Objects: 3,
		Metadata: Metadata{Name: "widgets", Version: "1.0.0", Kubernetes: ">=1.25 <1.30", ExtraImages: []string{"z:1"}, Requires: []Requirement{{"a", ">=1"}, {"b", ""}}},
		Kinds:    []string{"apiextensions.k8s.io/v1/CustomResourceDefinition", "example.org/v1/Widget", "gateway.networking.k8s.io/v1/Gateway"},
		Images:   []string{"a.example/w:1", "z:1"}, Provides: []string{"widgets.example.org"},
		Serves: []string{"example.org/v1/Widget"}, Needs: []string{"gateway.networking.k8s.io/v1/Gateway"},
		YAMLDigest: "sha256:c5d8d37ad1e171017768f6090a541819225da6d84d6854ae4bf23622f27f1e1d",
	}
	if diff := cmp.Diff(want, b.Config); diff != "" {
		t.Error(diff)
	}
	for _, absent := range []string{"artifactType", "created"} {
		if bytes.Contains(b.Manifest.Data, []byte(absent)) {
			t.Errorf("the OCI manifest has %s: %s", absent, b.Manifest.Data)
		}
	}
}

func TestSameGoesByObjectsAndDeclaredMetadata(t *testing.T) {
	c := sampleBundle(t, sampleMeta).Config
	learned := c
	learned.Images = append(learned.Images, "found.example/by-a-later-release:1")
	if !c.Same(learned) {
		t.Error("a derived fact makes another bundle")
	}
	for i, change := range []func(*Config){
		func(c *Config) { c.YAMLDigest = "sha256:other" }, func(c *Config) { c.Kubernetes = ">=1.30" }, func(c *Config) { c.Description = "d" },
		func(c *Config) { c.UpgradeFrom = "1.x" }, func(c *Config) { c.Requires = []Requirement{{Name: "a"}} }, func(c *Config) { c.ExtraImages = []string{"a"} },
	} {
		other := c
		if change(&other); c.Same(other) {
			t.Errorf("change %d goes unseen", i)
		}
	}
}

func TestNewRefusesBadMetadata(t *testing.T) {
	needs := []Requirement{{Name: "b"}}
	for want, meta := range map[string]Metadata{
		"has no objects":  {Name: "a", Version: "1"},
		"requires itself": {Name: "b", Version: "1", Requires: needs},
		"names b twice":   {Name: "a", Version: "1", Requires: append(needs, Requirement{"b", "1.x"})},
		"upgradeFrom":     {Name: "a", Version: "1", Requires: needs, UpgradeFrom: "old"},
		"soon":            {Name: "a", Version: "1", Requires: needs, Kubernetes: "soon"},
		"not an image":    {Name: "a", Version: "1", Requires: needs, ExtraImages: []string{"A B"}},
	} {
		if _, err := New(meta, nil, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func archiveOf(t testing.TB, b *Bundle) []byte {
	t.Helper()
	var buf bytes.Buffer
	if err := b.WriteArchive(&buf); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func TestArchiveRoundTrip(t *testing.T) {
	set, err := New(Metadata{Name: "set", Version: "1+2", Requires: []Requirement{{Name: "a"}}}, nil, Options{StandardConfigType: true})
	if err != nil || set.ConfigBlob.MediaType != ocispec.MediaTypeImageConfig || set.Layer.Size == 0 {
		t.Fatalf("%+v, %v", set, err)
	}
	for _, b := range []*Bundle{sampleBundle(t, sampleMeta), set} {
		got, err := ReadArchive(bytes.NewReader(archiveOf(t, b)))
		if diff := cmp.Diff(b, got); err != nil || diff != "" {
			t.Errorf("%v %s", err, diff)
		}
	}
}

func TestWithVersionEqualsPackingAgain(t *testing.T) {
	original := sampleBundle(t, sampleMeta)
	got, err := original.WithVersion("1.0.0+2")
	if diff := cmp.Diff(sampleBundle(t, Metadata{Name: "widgets", Version: "1.0.0+2"}), got); err != nil || diff != "" || original.Config.Version != "1.0.0" {
		t.Errorf("%v %s", err, diff)
	}
}

func layerOf(fill func(*tar.Writer)) Blob {
	var buf bytes.Buffer
	zipped := gzip.NewWriter(&buf)
	archive := tar.NewWriter(zipped)
	fill(archive)
	_, _ = archive.Close(), zipped.Close() // some are cut short on purpose
	return NewBlob(ocispec.MediaTypeImageLayerGzip, buf.Bytes())
}

func TestForgedArtifactsFailIntegrity(t *testing.T) {
	files := func(names ...string) func(*Bundle) {
		return func(b *Bundle) {
			b.Layer = layerOf(func(w *tar.Writer) {
				for _, name := range names {
					_ = writeFile(w, name, b.YAML)
				}
			})
		}
	}
	claims := func(size int64) func(*Bundle) {
		return func(b *Bundle) {
			b.Layer = layerOf(func(w *tar.Writer) { _ = w.WriteHeader(&tar.Header{Name: manifestFile, Size: size}) })
		}
	}
	for want, forge := range map[string]func(*Bundle){
		"has the digest":      func(b *Bundle) { b.Layer.Data = bytes.Repeat([]byte("x"), len(b.Layer.Data)) },
		"but its config says": func(b *Bundle) { b.Layer, _ = newLayer([]byte("other")) },
		"is not gzip":         func(b *Bundle) { b.Layer = NewBlob(ocispec.MediaTypeImageLayerGzip, []byte("text")) },
		"exactly one layer":   func(b *Bundle) { b.Layer.MediaType = "text/plain" },
		"malformed digest":    func(b *Bundle) { b.Layer.Digest = "sha256:../../x" },
		"DNS name":            func(b *Bundle) { b.Config.Name = "../x" },
		"is not spelled":      func(b *Bundle) { b.Config.Version = "v1" },
		"in place of":         files("../manifest.yaml"),
		"holds more than":     files(manifestFile, "extra.yaml"),
		"the limit is 128":    claims(1 << 40),
		"too small":           claims(100 << 20),
	} {
		b := sampleBundle(t, sampleMeta)
		forge(b)
		if err := b.seal(ConfigMediaType); err != nil {
			t.Fatal(err)
		}
		_, err := Load(t.Context(), b.Manifest.Descriptor, func(_ context.Context, d ocispec.Descriptor) ([]byte, error) {
			blob := map[string]Blob{b.Manifest.MediaType: b.Manifest, ConfigMediaType: b.ConfigBlob, b.Layer.MediaType: b.Layer}[d.MediaType]
			return io.ReadAll(Verified(io.NopCloser(bytes.NewReader(blob.Data)), d))
		})
		if !errors.Is(err, ErrIntegrity) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOversizedContentIsNeverFetched(t *testing.T) {
	d := NewBlob(ocispec.MediaTypeImageManifest, nil).Descriptor
	d.Size = 1 << 30
	_, err := LoadConfig(t.Context(), d, func(context.Context, ocispec.Descriptor) ([]byte, error) {
		t.Error("it was fetched")
		return nil, nil
	})
	if !errors.Is(err, ErrIntegrity) {
		t.Error(err)
	}
}

func TestVerified(t *testing.T) {
	d := NewBlob("", []byte("hello")).Descriptor
	for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader, iotest.HalfReader} {
		for content, good := range map[string]bool{"hello": true, "hellO": false, "hell": false, "hello!": false, "": false} {
			// ReadFull stops at the size, and so never asks for the EOF.
			_, err := io.ReadFull(Verified(io.NopCloser(wrap(strings.NewReader(content))), d), make([]byte, d.Size))
			if (err == nil) != good || (!good && !errors.Is(err, ErrIntegrity)) {
				t.Errorf("%q: %v", content, err)
			}
		}
	}
	endless := strings.NewReader(strings.Repeat("hello", 1000))
	if _, err := io.ReadAll(Verified(io.NopCloser(endless), d)); !errors.Is(err, ErrIntegrity) || endless.Size()-int64(endless.Len()) != d.Size+1 {
		t.Errorf("%v, with %d bytes left", err, endless.Len())
	}
	if _, err := io.ReadAll(Verified(io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)), d)); !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ErrIntegrity) {
		t.Errorf("a broken connection is reported as %v", err)
	}
}

func FuzzReadArchive(f *testing.F) {
	b := sampleBundle(f, sampleMeta)
	f.Add(archiveOf(f, b))
	f.Add(b.Layer.Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if yaml, err := readLayer(data); err == nil && len(yaml) > maxCompression*len(data) {
			t.Errorf("%d bytes grew to %d", len(data), len(yaml))
		}
		if _, err := ReadArchive(bytes.NewReader(data)); err != nil && !errors.Is(err, ErrIntegrity) && !errors.Is(err, document.ErrNewer) {
			t.Errorf("not an integrity error: %v", err)
		}
	})
}

func TestLoadChecksWhatItIsGiven(t *testing.T) {
	b, err := New(Metadata{Name: "set", Version: "1.0.0", Requires: []Requirement{{Name: "a"}}}, nil, Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = Load(t.Context(), b.Manifest.Descriptor, func(_ context.Context, d ocispec.Descriptor) ([]byte, error) {
		return map[digest.Digest][]byte{
			b.Manifest.Digest:   b.Manifest.Data,
			b.ConfigBlob.Digest: bytes.Replace(b.ConfigBlob.Data, []byte(`"a"`), []byte(`"b"`), 1),
			b.Layer.Digest:      b.Layer.Data,
		}[d.Digest], nil
	})
	if !errors.Is(err, ErrIntegrity) {
		t.Errorf("a changed config gives %v", err)
	}
}
