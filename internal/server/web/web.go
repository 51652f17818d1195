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
	"strconv"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// Catalog is what the pages show.
type Catalog interface {
	// Channels returns those that the request may see, sorted by name and with
	// every entry list loaded.
	Channels(ctx context.Context) []*channel.Channel
	Bundle(ctx context.Context, pick channel.Pick) (*bundle.Bundle, error)
	// History yields head, and then each earlier one.
	History(ctx context.Context, head *channel.Head) iter.Seq2[*channel.Head, error]
}

// Options configure [Pages].
type Options struct {
	// Logger gets the causes of failures, which visitors are not shown.
	Logger *slog.Logger
}

type site struct {
	catalog Catalog
	log     *slog.Logger
	// decoding lets one request at a time take manifests apart, so that pages
	// cannot starve the clusters that the same server answers.
	decoding chan struct{}
	facts    factsCache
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
	s := &site{catalog: c, log: cmp.Or(opts.Logger, slog.Default()), decoding: make(chan struct{}, 1)}
	return []Page{
		{"/", s.page("matrix", s.matrixPage)},
		{"/ui", s.page("matrix", s.matrixPage)},
		{"/ui/{channel}", s.page("matrix", s.matrixPage)},
		{"/ui/{channel}/history", s.page("history", s.historyPage)},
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
	Root     string
	Channels []*channel.Channel
	// Channel is nil where the page is about none.
	Channel *channel.Channel
	// Section is the tab that the page lies under.
	Section string
	Static  bool
	Page    any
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

func (s *site) page(template string, build func(*http.Request, *frame) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f := &frame{
			Root:     cmp.Or(strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1), "./"),
			Channels: s.catalog.Channels(r.Context()), Section: "addons",
		}
		err := f.choose(r.PathValue("channel"))
		if err == nil {
			f.Page, err = build(r, f)
		}
		name, status := template, http.StatusOK
		if err != nil {
			p := s.asProblem(r, err)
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
	if name != "" {
		return notFound("There is no channel named %.80q.", name)
	}
	if len(f.Channels) > 0 {
		f.Channel = f.Channels[0]
	}
	return nil
}

func (s *site) asProblem(r *http.Request, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if errors.Is(err, client.ErrNotMirrored) {
		return &problem{http.StatusNotFound, "This catalog is a mirror of part of its origin, and does not hold that bundle."}
	}
	if r.Context().Err() == nil {
		s.log.Warn("a page cannot read the catalog", "path", r.URL.Path, "error", err)
	}
	return &problem{http.StatusBadGateway, "The catalog could not be read. The server's log has the cause."}
}

// decode runs work that takes manifests apart, once it is that work's turn.
func (s *site) decode(ctx context.Context, work func() error) error {
	select {
	case s.decoding <- struct{}{}:
		defer func() { <-s.decoding }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
