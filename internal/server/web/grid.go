package web

import (
	"slices"

	"bundlectl.dev/pkg/kube"
)

// grid is a table with a column for each Kubernetes version.
type grid struct {
	Label, Corner string
	Columns       []kube.Version
	Rows          []row
}

// Has reports whether the legend needs a tone.
func (g grid) Has(tone string) bool {
	return slices.ContainsFunc(g.Rows, func(r row) bool {
		return slices.ContainsFunc(r.Bars, func(b bar) bool { return b.Tone == tone })
	})
}

type row struct {
	Name, Link, Description string
	Badges                  []badge
	Current                 bool
	Bars                    []bar
}

type badge struct{ Text, Tone string }

// cell is what one column has to show.
type cell struct {
	Text, Link string
	// Tone is "new", "old", "rollout", "yanked", "absent" or "none".
	Tone string
}

// bar is a run of columns that look alike. Each keeps its own link.
type bar struct {
	Text, Tone string
	// Links is empty, or has one for each column.
	Links       []string
	first, last kube.Version
}

func (b bar) Span() int { return b.last.Minor - b.first.Minor + 1 }

// Range names the columns.
func (b bar) Range() string {
	if b.first == b.last {
		return b.first.String()
	}
	return b.first.String() + "–" + b.last.String()
}

// Note says what the tone does, for those who cannot see it.
func (b bar) Note() string {
	return map[string]string{"absent": ", not mirrored", "rollout": ", still rolling out"}[b.Tone]
}

// OtherLinks are for the pointer alone: the keyboard stops once at each bar.
func (b bar) OtherLinks() []string { return b.Links[:len(b.Links)-1] }

// Link is that of the newest column.
func (b bar) Link() string { return b.Links[len(b.Links)-1] }

func bars(columns []kube.Version, at func(kube.Version) cell) (all []bar) {
	for _, column := range columns {
		c := at(column)
		if n := len(all) - 1; n < 0 || all[n].Text != c.Text || all[n].Tone != c.Tone {
			all = append(all, bar{Text: c.Text, Tone: c.Tone, first: column})
		}
		b := &all[len(all)-1]
		b.last = column
		if c.Link != "" {
			b.Links = append(b.Links, c.Link)
		}
	}
	return all
}
