package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

// These routes are the pull side of the OCI distribution protocol.

type registryErrors struct {
	Errors []registryError `json:"errors"`
}

type registryError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

var registryCodes = map[int]string{
	http.StatusBadRequest:         "UNSUPPORTED",
	http.StatusUnauthorized:       "UNAUTHORIZED",
	http.StatusForbidden:          "DENIED",
	http.StatusNotFound:           "MANIFEST_UNKNOWN",
	http.StatusMethodNotAllowed:   "UNSUPPORTED",
	http.StatusServiceUnavailable: "UNAVAILABLE",
}

func (p *problem) withCode(code string) *problem {
	p.code = code
	return p
}

func (s *Server) serveRegistryRoot(w http.ResponseWriter, r *request) error {
	w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
	return s.send(w, r, s.bytesResponse([]byte("{}\n"), store.PointerHeaders))
}

// repository returns the catalog's name for the repository that a request names.
func repository(r *request) (string, error) {
	name := r.vars.Get("name")
	if err := layout.CheckRepo(name); err != nil {
		return "", httpError(http.StatusBadRequest, "%v", err).withCode("NAME_INVALID")
	}
	// containerd asks a mirror for the image's own path, and gives its host as ns.
	host, _, _ := strings.Cut(strings.TrimPrefix(name, layout.ImagesPrefix), "/")
	spelledOut := isImage(name) && (strings.Contains(host, ".") || strings.HasPrefix(host, "localhost"))
	if ns := r.URL.Query().Get("ns"); ns != "" && !spelledOut {
		image, err := manifest.ParseImage(ns + "/" + name)
		name = layout.ImagesPrefix + image.Repository()
		if err != nil || layout.CheckRepo(name) != nil {
			return "", httpError(http.StatusBadRequest, "ns=%.100q is not a registry's host", ns).
				withCode("NAME_INVALID")
		}
	}
	if !isImage(name) && bundle.CheckName(name) != nil {
		return "", unknownRepository(name)
	}
	return name, nil
}

func isImage(repo string) bool { return strings.HasPrefix(repo, layout.ImagesPrefix) }

func unknownRepository(name string) error {
	return httpError(http.StatusNotFound, "there is no repository %s: add-ons are at the top, and mirrored images "+
		"below images/HOST/", name).withCode("NAME_UNKNOWN")
}

func (s *Server) serveRegistryBlob(w http.ResponseWriter, r *request) error {
	repo, err := repository(r)
	if err != nil {
		return err
	}
	d, err := parseDigest(r.vars.Get("digest"))
	if err != nil {
		return err
	}
	return s.serveBlob(w, r, repo, d, true)
}

func (s *Server) serveRegistryManifest(w http.ResponseWriter, r *request) error {
	repo, err := repository(r)
	if err != nil {
		return err
	}
	var m storedManifest
	switch reference := r.vars.Get("reference"); {
	case strings.Contains(reference, ":"):
		m, err = s.manifestByReference(r, repo, reference)
	case isImage(repo) || isSignatureTag(reference):
		m, err = s.manifestByStoredTag(r, repo, reference)
	default:
		m, err = s.bundleByTag(r, repo, reference)
	}
	if err != nil {
		return err
	}
	return s.send(w, r, s.registryResponse(m.cachedBlob, m.Headers))
}

// storedManifest is a blob that is an OCI manifest or index.
type storedManifest struct {
	cachedBlob
	store.Headers
}

// isSignatureTag matches the tags under which cosign and oras attach things.
func isSignatureTag(tag string) bool { return strings.HasPrefix(tag, "sha256-") }

func unknownManifest(repo string, d digest.Digest) error {
	return httpError(http.StatusNotFound, "there is no manifest %s in %s", d, repo)
}

func (s *Server) manifestByReference(r *request, repo, reference string) (storedManifest, error) {
	d, err := parseDigest(reference)
	if err == nil {
		err = s.checkBlob(r.Context(), r.snap, repo, d)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = unknownManifest(repo, d)
	}
	if err != nil {
		return storedManifest{}, err
	}
	return s.manifestByDigest(r.Context(), repo, d)
}

func (s *Server) manifestByDigest(ctx context.Context, repo string, d digest.Digest) (storedManifest, error) {
	b, err := s.source.smallBlob(ctx, repo, d)
	if errors.Is(err, store.ErrNotFound) || errors.As(err, new(tooLargeError)) {
		return storedManifest{}, unknownManifest(repo, d)
	} else if err != nil {
		return storedManifest{}, err
	}
	m := storedManifest{b, store.Headers{ContentType: manifestType(b.data), CacheControl: store.CacheForever}}
	if m.ContentType == "" {
		return m, unknownManifest(repo, d)
	}
	return m, nil
}

// manifestType reads the type from the verified bytes, since a tree of files
// keeps none for a digest. It is empty for what is not a manifest.
func manifestType(data []byte) string {
	var m struct {
		SchemaVersion     int
		MediaType         string
		Manifests, Config json.RawMessage
	}
	switch err := json.Unmarshal(data, &m); {
	case err != nil || m.SchemaVersion != 2:
	case registry.IsManifest(m.MediaType):
		return m.MediaType
	case m.MediaType == "" && m.Manifests != nil:
		return ocispec.MediaTypeImageIndex
	case m.MediaType == "" && m.Config != nil:
		return ocispec.MediaTypeImageManifest
	}
	return ""
}
