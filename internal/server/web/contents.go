package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/manifest"
)

const (
	// itemsShown bounds each list of one bundle, and partsShown the bundles on one page.
	itemsShown = 300
	partsShown = 100

	// A parsed value takes hundreds of bytes, so a page counts before it parses. The
	// 4 MB of prometheus-operator count 120,000, and its largest CRD 24,000.
	maxDocumentValues = 100_000
	maxPageValues     = 600_000
	maxPageBytes      = 32 << 20
)

// tooLarge reports whether parsing the bundles would take more memory than a page may.
func tooLarge(bundles ...*bundle.Bundle) bool {
	var values, size int
	for _, b := range bundles {
		size += len(b.YAML)
		for document := range bytes.SplitSeq(b.YAML, []byte("\n---\n")) {
			n := 0
			for _, separator := range []string{"\n", ",", ":", "- ", "[", "{"} {
				n += bytes.Count(document, []byte(separator))
			}
			if n > maxDocumentValues {
				return true
			}
			values += n
		}
	}
	return values > maxPageValues || size > maxPageBytes
}

// contents is what only the bundle itself can tell.
type contents struct {
	Objects  int
	Declared string
	Images   []string
	CRDs     []string
	Sources  []string

	Parameters     []bundle.Parameter
	Hooks          []hook
	Secrets        []string
	Conditions     []string
	NeedsInstaller []string

	// Subjects hold the permissions that reach across the cluster.
	Subjects []subject
	// Namespaced counts the grants that do not.
	Namespaced int
	// Cut is set if a list is incomplete, and TooLarge if the objects were not read at all.
	Cut, TooLarge bool
}

type hook struct {
	Object, Events string
	// LeftOut marks a hook that only an installer runs.
	LeftOut bool
}

type subject struct {
	Name   string
	Grants []diff.Grant
	// From names the requirement that brings the subject, if that is not the page's add-on.
	From string `json:"-"`
}

// bySubject takes grants in the order that package diff gives them.
func bySubject(grants []diff.Grant) (subjects []subject) {
	for _, g := range grants[:min(len(grants), itemsShown)] {
		if len(subjects) == 0 || subjects[len(subjects)-1].Name != g.Subject {
			subjects = append(subjects, subject{Name: g.Subject})
		}
		last := &subjects[len(subjects)-1]
		last.Grants = append(last.Grants, g)
	}
	return subjects
}

func cut[T any](items []T, c *contents) []T {
	c.Cut = c.Cut || len(items) > itemsShown
	return items[:min(len(items), itemsShown)]
}

func texts[T fmt.Stringer](items []T) (all []string) {
	for _, item := range items {
		all = append(all, item.String())
	}
	return all
}

func contentsOf(b *bundle.Bundle) (*contents, error) {
	config := &b.Config
	c := &contents{Objects: config.Objects, Declared: config.Kubernetes, TooLarge: tooLarge(b)}
	c.Images, c.CRDs = cut(config.Images, c), cut(config.Provides, c)
	c.Parameters, c.NeedsInstaller = cut(config.Parameters(), c), cut(config.NeedsInstaller(), c)
	c.Secrets = texts(cut(config.Plan.AllSecrets(), c))
	if config.Provenance != nil {
		c.Sources = texts(cut(config.Provenance.Sources, c))
	}
	var planned []bundle.PlannedHook
	if config.Plan != nil {
		c.Conditions, planned = texts(cut(config.Plan.Changes, c)), config.Plan.Hooks
	}
	if c.TooLarge {
		for _, h := range cut(planned, c) {
			c.Hooks = append(c.Hooks, hook{h.Object.String(), h.Object.Hook, h.LeftOut})
		}
		return c, nil
	}
	objects, err := b.AllObjects()
	if err != nil {
		return nil, err
	}
	c.Hooks = cut(hooksAmong(objects, planned), c)
	all, complete := diff.Grants(objects)
	wide := slices.DeleteFunc(slices.Clone(all), func(g diff.Grant) bool { return g.Namespace != "" })
	c.Subjects, c.Namespaced = bySubject(cut(wide, c)), len(all)-len(wide)
	c.Cut = c.Cut || !complete
	return c, nil
}

func hooksAmong(objects []manifest.Object, planned []bundle.PlannedHook) (hooks []hook) {
	seen := map[manifest.Ref]bool{}
	for _, o := range objects {
		h, isHook := o.Hook()
		if !isHook || seen[o.Ref()] {
			continue
		}
		seen[o.Ref()] = true
		leftOut := slices.ContainsFunc(planned, func(p bundle.PlannedHook) bool {
			return p.LeftOut && p.Object == o.Ref()
		})
		hooks = append(hooks, hook{o.String(), strings.Join(h.Events, ", "), leftOut})
	}
	return hooks
}

// part is one of the bundles that an install brings.
type part struct {
	contents
	Pick channel.Pick
	// From is the add-on's name, unless it is the page's own.
	From string
	// Unread says why the contents are not known.
	Unread      string
	NotMirrored bool
}

// Name has the version too.
func (p part) Name() string { return nameOf(p.Pick) }

// partsOf reads picks, with the add-on's own first. What the channel says of a
// bundle is worth showing even if the bundle cannot be read.
func (s *site) partsOf(ctx context.Context, addon string, picks []channel.Pick) []part {
	own := slices.IndexFunc(picks, func(p channel.Pick) bool { return p.Name == addon })
	picks = slices.Concat(picks[own:own+1], picks[:own], picks[own+1:])
	parts := make([]part, min(len(picks), partsShown))
	for i := range parts {
		p := &parts[i]
		p.Pick = picks[i]
		if i > 0 {
			p.From = p.Pick.Name
		}
		if err := s.readContents(ctx, p.Pick, &p.contents); err != nil {
			p.Unread, p.NotMirrored = s.asProblem(ctx, err).Text, errors.Is(err, client.ErrNotMirrored)
		}
		for i := range p.Images {
			p.Images[i] = s.relocate(p.Images[i])
		}
		for i := range p.Subjects {
			p.Subjects[i].From = p.From
		}
	}
	parts[0].Cut = parts[0].Cut || len(picks) > partsShown
	return parts
}

// relocate gives an image as the server's manifests name it.
func (s *site) relocate(ref string) string { return bundle.RelocateImage(ref, s.opts.ImageRegistry) }

func (s *site) readContents(ctx context.Context, pick channel.Pick, into *contents) error {
	data, err := s.catalog.Cached(ctx, "contents "+string(pick.Digest), func(ctx context.Context) ([]byte, error) {
		return decode(ctx, s, func() ([]byte, error) {
			b, err := s.catalog.Bundle(ctx, pick)
			if err != nil {
				return nil, err
			}
			c, err := contentsOf(b)
			if err != nil {
				return nil, err
			}
			return json.Marshal(c)
		})
	})
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// brought returns a version with what it requires, on the given Kubernetes version
// or else on the newest where that resolves. It reports false if there is none.
func brought(ch *channel.Channel, addon string, e *channel.Entry, c cluster) ([]channel.Pick, bool) {
	if len(e.Requires) > 0 {
		for _, ch := range []*channel.Channel{ch, afterRollouts(ch)} {
			for _, kubernetes := range slices.Insert(newestFirst(ch), 0, c.Kubernetes) {
				if resolution, err := c.on(kubernetes).resolve(ch, addon, e.Version); err == nil {
					return resolution.Addons, true
				}
			}
		}
	}
	return []channel.Pick{e.Pick(addon)}, len(e.Requires) == 0
}
