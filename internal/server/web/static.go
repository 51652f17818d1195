package web

import (
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// StaticOptions configure [StaticIndex].
type StaticOptions struct {
	// Has reports whether the mirror holds a view, such as
	// channels/stable/1.31/metallb.yaml. Nil means that it holds all.
	Has func(path string) bool
}

type staticChannel struct {
	Head *channel.Head
	Grid grid
}

// StaticIndex returns the matrix of each channel as one page for the top of a
// mirror, with links to the mirror's manifests. It needs no server and no other
// file, and the same channels always give the same bytes.
func StaticIndex(channels []*channel.Channel, opts StaticOptions) ([]byte, error) {
	has := func(r routes.Route) bool { return opts.Has == nil || opts.Has(r.Path()) }
	sections := make([]staticChannel, len(channels))
	for i, c := range channels {
		g := matrixGrid(c)
		held := false
		link := func(addon string, minor kube.Version, e *channel.Entry) (string, bool) {
			route := routes.Route{Kind: routes.Manifest, Channel: c.Head.Channel, Kubernetes: minor, Addon: addon}
			if e == nil {
				return "", false
			} else if e.Set { // its own manifest is empty
				route.Kind = routes.All
			}
			if !e.Static() || !has(route) { // there may still be a bundle for an installer
				route.Kind = routes.Resolution
			}
			if !has(route) {
				return "", false
			}
			held = true
			return route.Path(), true
		}
		m := matrix{c, afterRollouts(c), "", g.Columns, link}
		for _, name := range c.Names() {
			held = opts.Has == nil
			if r := m.row(name); held {
				g.Rows = append(g.Rows, r)
			}
		}
		sections[i] = staticChannel{c.Head, g}
	}
	return render("static", &frame{Title: "Mirror", Root: "./", Static: true, Page: sections})
}
