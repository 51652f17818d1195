// Package web draws a catalog as pages for people: its channels, which version
// each Kubernetes minor gets, and what each version holds. A page is one
// response that needs no other, and works without scripts. Loading channels and
// deciding who may see them are left to the server.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// Catalog is what the pages show.
type Catalog interface {
	// State returns what the request may see.
	State(ctx context.Context) State
	Bundle(ctx context.Context, pick channel.Pick) (*bundle.Bundle, error)
	// History yields head, and then each earlier one.
	History(ctx context.Context, head *channel.Head) iter.Seq2[*channel.Head, error]
	// Held returns the test for whether a mirror has a bundle.
	Held(ctx context.Context) func(channel.Pick) bool
	// Cached returns the bytes that produce gives for a key, which never change.
	Cached(ctx context.Context, key string, produce func(context.Context) ([]byte, error)) ([]byte, error)
}

// Options configure [Pages].
type Options struct {
	// Logger gets the causes of failures, which visitors are not shown.
	Logger *slog.Logger
	// ImageRegistry is where the server's manifests say that images are.
	ImageRegistry string
	// Auth, if set, says what a visitor was let in with.
	Auth func(*http.Request) Auth
	// Fleet, if set, adds the fleet's pages. They change what it returns.
	Fleet fleet.Source
}

type site struct {
	catalog Catalog
	opts    Options
	log     *slog.Logger
	// decoding lets one request at a time take manifests apart, so that pages
	// cannot starve the clusters that the same server answers.
	decoding chan struct{}
}

// Page is a handler, with the pattern of its path. It reads the pattern's
// variables with [http.Request.PathValue].
type Page struct {
	Pattern string
	Handler http.Handler
}

// Pages returns "/" and everything under "/ui", in the order of matching. Links
// are relative, so they may stand behind a proxy that adds a prefix.
func Pages(c Catalog, opts Options) []Page {
	s := &site{catalog: c, opts: opts, log: cmp.Or(opts.Logger, slog.Default()), decoding: make(chan struct{}, 1)}
	return []Page{
		{"/", s.page("matrix", s.matrixPage)},
		{"/ui", s.page("matrix", s.matrixPage)},
		{"/ui/{channel}", s.page("matrix", s.matrixPage)},
		{"/ui/{channel}/history", s.page("history", s.historyPage)},
		{"/ui/{channel}/fleet", s.page("fleet", s.fleetPage)},
		{"/ui/{channel}/addons/{addon}", s.page("addon", s.addonPage)},
		{"/ui/{channel}/addons/{addon}/diff", s.page("diff", s.diffPage)},
		{"/ui/{page...}", s.page("problem", func(*http.Request, *frame) (any, error) {
			return nil, notFound("There is no page at this address.")
		})},
	}
}

// frame is what every page has.
type frame struct {
	Title string
	// Root leads from the page to "/", and ends in a slash.
	Root string
	// Base is the server's address, as commands have it.
	Base string
	Auth Auth
	State
	// Channel is nil where the page is about none.
	Channel *Channel
	// Section is the tab that the page lies under.
	Section          string
	Static, HasFleet bool
	Page             any
}

// Home returns the address of the channel's matrix.
func (f *frame) Home() string { return f.Root + "ui/" + f.Channel.Head.Channel }

// problem is a failure that a visitor may read.
type problem struct {
	Status int
	Text   string
}

func (p *problem) Error() string { return p.Text }

func notFound(format string, args ...any) error {
	return &problem{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return &problem{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func (s *site) page(template string, build func(*http.Request, *frame) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f := &frame{
			Root: cmp.Or(strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1), "./"),
			Base: baseOf(r), State: s.catalog.State(r.Context()), Section: "addons", HasFleet: s.opts.Fleet != nil,
		}
		if s.opts.Auth != nil {
			f.Auth = s.opts.Auth(r)
		}
		err := f.choose(r.PathValue("channel"))
		if err == nil {
			f.Page, err = build(r, f)
		}
		name, status := template, http.StatusOK
		if err != nil {
			p := s.asProblem(r.Context(), err)
			name, status, f.Title, f.Section, f.Page = "problem", p.Status, http.StatusText(p.Status), "", p
		}
		body, err := render(name, f)
		if err != nil {
			s.log.Error("cannot draw a page", "path", r.URL.Path, "error", err)
			http.Error(w, "cannot draw the page", http.StatusInternalServerError)
			return
		}
		h := w.Header()
		h.Set("Content-Type", "text/html; charset=utf-8")
		h.Set("Content-Length", strconv.Itoa(len(body)))
		h.Set("Content-Security-Policy", policy()+"; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		// A page depends on who asks, and repeats the host that was asked.
		h.Set("Cache-Control", "private, no-cache")
		w.WriteHeader(status)
		_, _ = w.Write(body) // a visitor who left needs no answer
	}
}

// choose sets the named channel, or without a name the one that readers follow
// by default.
func (f *frame) choose(name string) error {
	for _, c := range f.Channels {
		if c.Head.Channel == cmp.Or(name, channel.Default) {
			f.Channel = c
			return nil
		}
	}
	switch {
	case f.Loading:
		return &problem{http.StatusServiceUnavailable, "The server has not read its catalog yet. Its log says why."}
	case slices.Contains(f.Unloaded, name):
		return &problem{http.StatusServiceUnavailable,
			"Channel " + name + " could not be read or verified. The server's log says why."}
	case name != "":
		return notFound("There is no channel named %.80q.", name)
	case len(f.Channels) > 0:
		f.Channel = f.Channels[0]
	}
	return nil
}

func (s *site) asProblem(ctx context.Context, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if errors.Is(err, client.ErrNotMirrored) {
		return &problem{http.StatusNotFound, "This catalog is a partial mirror, and does not hold that bundle."}
	}
	if ctx.Err() == nil {
		s.log.Warn("a page cannot read the catalog", "error", err)
	}
	return &problem{http.StatusBadGateway, "The catalog could not be read. The server's log has the cause."}
}

// decode runs work that takes manifests apart, once it is that work's turn.
func decode[T any](ctx context.Context, s *site, work func() (T, error)) (T, error) {
	select {
	case s.decoding <- struct{}{}:
		defer func() { <-s.decoding }()
		return work()
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}
