package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/gorilla/mux"
	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// These routes are a catalog's own files, and make a server an http(s):// catalog.

func (s *Server) serveCatalog(x *exchange, r *http.Request) error {
	served := *x.snap.catalog
	// A mirror that prunes must not take a channel that we cannot read for one that is gone.
	served.Channels = append(append([]string{}, x.snap.names()...), x.snap.unloaded...)
	slices.Sort(served.Channels)
	data, err := document.Marshal(served)
	if err != nil {
		return err
	}
	return s.respond(x, r, owned(data, store.PointerHeaders))
}

func (s *Server) serveReceipt(x *exchange, r *http.Request) error {
	none := refuse(http.StatusNotFound, "this catalog is not a mirror")
	if !x.snap.isMirror() {
		return none
	}
	data, err := s.source.latest(r.Context(), layout.ReceiptPath, func(ctx context.Context) ([]byte, error) {
		return receipt.ReadRaw(ctx, s.source.store)
	})
	if errors.Is(err, store.ErrNotFound) {
		return none
	} else if err != nil {
		return err
	}
	return s.respond(x, r, passing(data, store.PointerHeaders))
}

func (s *Server) serveHead(x *exchange, r *http.Request) error {
	ch, err := x.snap.channel(mux.Vars(r)["channel"])
	if err != nil {
		return err
	}
	return s.respond(x, r, owned(ch.Head.Raw, store.PointerHeaders))
}

func (s *Server) serveBundleTag(x *exchange, r *http.Request) error {
	addon := mux.Vars(r)["addon"]
	version, err := bundle.NormalizeVersion(strings.Replace(mux.Vars(r)["version"], "_", "+", 1))
	if err = errors.Join(bundle.CheckName(addon), err); err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	pick, err := s.exact(r.Context(), x.snap, addon, version)
	if err == nil {
		err = s.checkMirrored(r.Context(), x.snap, pick)
	}
	if err != nil {
		return err
	}
	data, err := layout.EncodeTag(pick.Bundle())
	if err != nil {
		return err
	}
	return s.respond(x, r, owned(data, store.PointerHeaders))
}

func (s *Server) serveImageTag(x *exchange, r *http.Request) error {
	repo, tag := layout.ImagesPrefix+mux.Vars(r)["image"], mux.Vars(r)["tag"]
	d, err := s.storedTag(r.Context(), repo, tag)
	if err != nil {
		return err
	}
	data, err := layout.EncodeTag(d)
	if err != nil {
		return err
	}
	return s.respond(x, r, passing(data, store.PointerHeaders))
}

func (s *Server) serveLayoutBlob(x *exchange, r *http.Request) error {
	d, err := parseDigest(mux.Vars(r)["algorithm"] + ":" + mux.Vars(r)["hex"])
	if err != nil {
		return err
	}
	if document := x.snap.document(d); document != nil {
		data, slot, err := s.cache.get(r.Context(), blobKey(d), document.unpack)
		if err != nil {
			return err
		}
		return s.respond(x, r, content{Headers: store.BlobHeaders, data: data, slot: slot, tag: d.Encoded()})
	}
	repo := r.URL.Query().Get(layout.RepoHint)
	if repo == "" {
		repo = x.snap.repositoryOf(d)
	} else if err := layout.CheckRepo(repo); err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	return s.serveBlob(x, r, repo, d, false)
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
