package server

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// These routes are a catalog's own files, and make a server an http(s):// catalog.

func (s *Server) serveCatalog(w http.ResponseWriter, r *request) error {
	served := *r.snap.catalog
	// A mirror that prunes must not take a channel that we cannot read for one that is gone.
	served.Channels = append(append([]string{}, r.snap.names()...), r.snap.unloaded...)
	slices.Sort(served.Channels)
	if s.scoped() {
		served.Purged, served.PurgedYAML = nil, nil
	}
	data, err := document.Marshal(served)
	if err != nil {
		return err
	}
	return s.send(w, r, s.bytesResponse(data, store.PointerHeaders))
}

func (s *Server) serveReceipt(w http.ResponseWriter, r *request) error {
	if r.snap.isMirror() {
		held, err := s.holdings(r.Context(), r.snap)
		if err != nil {
			return err
		}
		if held.receipt != nil {
			return s.send(w, r, held.receipt)
		}
	}
	return httpError(http.StatusNotFound, "this catalog is not a mirror")
}

func (s *Server) serveHead(w http.ResponseWriter, r *request) error {
	ch, err := r.snap.channel(r.vars.Get("channel"))
	if err != nil {
		return err
	}
	return s.send(w, r, ch.head)
}

func (s *Server) serveBundleTag(w http.ResponseWriter, r *request) error {
	addon := r.vars.Get("addon")
	version, err := bundle.NormalizeVersion(strings.Replace(r.vars.Get("version"), "_", "+", 1))
	if err = errors.Join(bundle.CheckName(addon), err); err != nil {
		return httpError(http.StatusBadRequest, "%v", err)
	}
	pick, err := s.pinnedPick(r, routes.Route{Addon: addon, Version: version})
	if err == nil {
		err = s.checkMirrored(r.Context(), r.snap, pick)
	}
	if err != nil {
		return err
	}
	data, err := layout.EncodeTag(pick.Bundle())
	if err != nil {
		return err
	}
	return s.send(w, r, s.bytesResponse(data, store.PointerHeaders))
}

func (s *Server) serveImageTag(w http.ResponseWriter, r *request) error {
	repo, tag := layout.ImagesPrefix+r.vars.Get("image"), r.vars.Get("tag")
	d, err := s.storedTag(r.Context(), r.snap, repo, tag)
	if err != nil {
		return err
	}
	data, err := layout.EncodeTag(d)
	if err != nil {
		return err
	}
	return s.send(w, r, s.bytesResponse(data, store.PointerHeaders))
}

func (s *Server) serveLayoutBlob(w http.ResponseWriter, r *request) error {
	d, err := parseDigest(r.vars.Get("algorithm") + ":" + r.vars.Get("hex"))
	if err != nil {
		return err
	}
	if document := r.snap.document(d); document != nil {
		return s.send(w, r, s.withGzip(s.newResponse(store.BlobHeaders, d.Encoded(), d, document.decompress)))
	}
	repo := r.URL.Query().Get(layout.RepoHint)
	if err := layout.CheckRepo(repo); err != nil && repo != "" {
		return httpError(http.StatusBadRequest, "%v", err)
	}
	return s.serveBlob(w, r, repo, d, false)
}

// repositoryOf guesses where a registry keeps a blob whose reader did not say.
func (s *snapshot) repositoryOf(d digest.Digest) string {
	for _, ch := range s.channels {
		for name, list := range ch.Lists {
			for i := range list.Entries {
				if list.Entries[i].Digest == d {
					return name
				}
			}
		}
	}
	return layout.ChannelsRepo
}
