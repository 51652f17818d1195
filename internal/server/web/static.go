package web

import (
	"slices"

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
	sections := make([]staticChannel, len(channels))
	for i, c := range channels {
		g := grid{Label: "The version of each add-on that each Kubernetes minor gets from " + c.Head.Channel, Corner: "Add-on", Minors: routes.Minors(c)}
		for _, name := range c.Names() {
			r := addonRow(c, name, g.Minors, func(minor kube.Version, version string) (string, bool) {
				if version == "" {
					return "", false
				}
				path := routes.Route{Kind: routes.Manifest, Channel: c.Head.Channel, Kubernetes: minor, Addon: name}.Path()
				return path, opts.Has == nil || opts.Has(path)
			})
			if opts.Has == nil || slices.ContainsFunc(r.Cells, func(c cell) bool { return c.Link != "" }) {
				g.Rows = append(g.Rows, r)
			}
		}
		sections[i] = staticChannel{c.Head, g}
	}
	return render("static", &frame{Title: "Mirror", Root: "./", Static: true, Page: sections})
}
