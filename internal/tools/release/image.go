package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	roots "golang.org/x/crypto/x509roots/fallback/bundle"

	"bundlectl.dev/internal/catalog/store"
)

// writeImages writes an OCI layout for each program, with one multi-platform
// image in it. There is no base image: a static program needs only root
// certificates and somewhere to put temporary files.
func writeImages(r *release) error {
	for _, program := range []string{"bundlectl", "bundle-server", "bundle-operator"} {
		index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
		for _, p := range r.platforms {
			image, err := r.image(program, p)
			if err != nil {
				return err
			}
			index = mutate.AppendManifests(index, mutate.IndexAddendum{
				Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}},
			})
		}
		dir := filepath.Join(r.out, program+".oci")
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		path, err := layout.Write(dir, empty.Index)
		if err != nil {
			return err
		}
		if err := path.AppendIndex(index, layout.WithAnnotations(map[string]string{ocispec.AnnotationRefName: r.version})); err != nil {
			return err
		}
		digest, err := index.Digest()
		if err != nil {
			return err
		}
		fmt.Println(digest, dir)
	}
	return nil
}

func (r *release) image(program string, p platform) (v1.Image, error) {
	binary, err := r.build(program, p)
	if err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	err = writeTarGz(&compressed, []file{
		binary,
		{"etc/", 0o755, nil}, {"etc/ssl/", 0o755, nil}, {"etc/ssl/certs/", 0o755, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, rootCertificates()},
		{"etc/passwd", 0o644, []byte("nonroot:x:65532:65532::/tmp:/sbin/nologin\n")},
		{"tmp/", 0o1777, nil},
	})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(tarball.Opener(store.Bytes(compressed.Bytes())), tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + program}, User: "65532:65532", Env: []string{"HOME=/tmp"},
			Labels: map[string]string{
				ocispec.AnnotationTitle: program, ocispec.AnnotationVersion: r.version, ocispec.AnnotationLicenses: "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// rootCertificates are Mozilla's, as the Go project packages them. Those that
// are trusted only in part are left out, since a PEM file cannot say so.
func rootCertificates() []byte {
	var all []byte
	for root := range roots.Roots() {
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}
