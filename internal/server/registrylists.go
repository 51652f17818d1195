package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

type tagList struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type repositoryList struct {
	Repositories []string `json:"repositories"`
}

func (s *Server) serveTags(w http.ResponseWriter, r *request) error {
	repo, err := repository(r)
	if err != nil {
		return err
	}
	tags, err := s.storedTags(r.Context(), r.snap, repo)
	listable := !errors.Is(err, errors.ErrUnsupported)
	if err != nil && listable {
		return err
	}
	if !isImage(repo) {
		tags = s.addonTags(r, repo, tags, listable)
	}
	if len(tags) == 0 {
		return unknownRepository(repo)
	}
	if tags, err = page(w, r, tags); err != nil {
		return err
	}
	return s.sendJSON(w, r, tagList{r.vars.Get("name"), tags})
}

// storedTags is sorted.
func (s *Server) storedTags(ctx context.Context, snap *snapshot, repo string) ([]string, error) {
	if s.scoped() && isImage(repo) {
		held, err := s.holdings(ctx, snap)
		if err != nil {
			return nil, err
		}
		return slices.Compact(slices.Sorted(slices.Values(held.tags[repo]))), nil
	}
	if s.scoped() && !snap.hasAddon(repo) {
		return nil, nil
	}
	data, err := s.source.latest(ctx, "tags "+repo, func(ctx context.Context) ([]byte, error) {
		tags, err := s.source.store.Tags(ctx, repo)
		return []byte(strings.Join(tags, " ")), err
	})
	return slices.DeleteFunc(strings.Fields(string(data)), func(tag string) bool {
		return s.scoped() && isSignatureTag(tag) && !snap.hasSigned(repo, tag)
	}), err
}

// addonTags lists exactly the tags that can be pulled.
func (s *Server) addonTags(r *request, addon string, stored []string, listable bool) []string {
	tags, loose := map[string]bool{}, !s.source.verifies && !s.scoped()
	for _, tag := range stored {
		if _, isVersion := bundle.VersionOfTag(tag); isVersion && loose || isSignatureTag(tag) {
			tags[tag] = true
		}
	}
	for name, ch := range r.snap.channels {
		entries := ch.Entries(addon)
		for i := range entries {
			tag := bundle.Tag(entries[i].Version)
			if _, held := slices.BinarySearch(stored, tag); held || !listable || !r.snap.isMirror() {
				tags[tag] = true
			}
		}
		if ch.expiredAt(r.start) {
			continue
		}
		for _, minor := range routes.Minors(ch.Channel) {
			pick, err := routes.PickFor(ch.Channel, addon, minor)
			if err == nil && tags[bundle.Tag(pick.Version)] && ch.Entry(addon, pick.Version).Static() {
				tags[name+"-"+minor.String()] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(tags))
}

// serveRepositories lists the add-ons that are in some channel.
func (s *Server) serveRepositories(w http.ResponseWriter, r *request) error {
	var names []string
	for _, ch := range r.snap.channels {
		names = append(names, ch.Names()...)
	}
	slices.Sort(names)
	names, err := page(w, r, slices.Compact(names))
	if err != nil {
		return err
	}
	return s.sendJSON(w, r, repositoryList{names})
}

// page cuts a sorted list down to the request's n and last, and links to the rest.
func page(w http.ResponseWriter, r *request, sorted []string) ([]string, error) {
	query := r.URL.Query()
	start, found := slices.BinarySearch(sorted, query.Get("last"))
	if found {
		start++
	}
	rest := append([]string{}, sorted[start:]...)
	if query.Get("n") == "" {
		return rest, nil
	}
	n, err := strconv.Atoi(query.Get("n"))
	if err != nil || n < 0 {
		return nil, httpError(http.StatusBadRequest, "n=%.20q is not a count", query.Get("n")).
			withCode("PAGINATION_NUMBER_INVALID")
	}
	if n > 0 && n < len(rest) {
		query.Set("last", rest[n-1])
		// With no host: clients refuse a link to any but the one that they asked.
		w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, r.URL.EscapedPath(), query.Encode()))
	}
	return rest[:min(n, len(rest))], nil
}

func (s *Server) sendJSON(w http.ResponseWriter, r *request, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.send(w, r, s.bytesResponse(data, store.PointerHeaders))
}

const emptyIndex = `{"schemaVersion":2,"mediaType":"` + ocispec.MediaTypeImageIndex + `","manifests":[]}`

// serveReferrers answers from the index that a mirror keeps under the fallback
// tag. It applies no filter, which the protocol leaves to the client then.
func (s *Server) serveReferrers(w http.ResponseWriter, r *request) error {
	repo, err := repository(r)
	if err != nil {
		return err
	}
	d, err := parseDigest(r.vars.Get("digest"))
	if err != nil {
		return err
	}
	index := []byte(emptyIndex)
	m, err := s.manifestByStoredTag(r, repo, fmt.Sprintf("%s-%.64s", d.Algorithm(), d.Encoded()))
	if err == nil && m.ContentType == ocispec.MediaTypeImageIndex {
		index = m.data
	} else if err != nil && !errors.As(err, new(*problem)) {
		return err
	}
	return s.send(w, r,
		s.bytesResponse(index, store.Headers{ContentType: ocispec.MediaTypeImageIndex, CacheControl: store.CacheNever}))
}
