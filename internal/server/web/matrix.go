package web

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

const rowsPerPage = 100

// grid is a table with a column for each Kubernetes minor.
type grid struct {
	Label, Corner string
	Minors        []kube.Version
	Rows          []row
}

type row struct {
	Name, Link, Description string
	Badges                  []badge
	Current                 bool
	Cells                   []cell
}

type badge struct{ Text, Tone string }

// cell is a run of minors that get the same answer.
type cell struct {
	Text, Link string
	// Tone is "new", "old", "absent" or "none".
	Tone        string
	first, last kube.Version
}

func (c cell) Span() int { return c.last.Minor - c.first.Minor + 1 }

func (c cell) Minors() string {
	if c.first == c.last {
		return c.first.String()
	}
	return c.first.String() + "–" + c.last.String()
}

// runs joins the cells of neighbouring minors that look alike. A run has the
// link of its newest minor.
func runs(minors []kube.Version, at func(kube.Version) cell) (cells []cell) {
	for _, minor := range minors {
		c := at(minor)
		c.first, c.last = minor, minor
		if n := len(cells) - 1; n >= 0 && cells[n].Text == c.Text && cells[n].Tone == c.Tone {
			c.first, cells = cells[n].first, cells[:n]
		}
		cells = append(cells, c)
	}
	return cells
}

// addonRow shows what each minor gets. Link gives a cell's address, or false
// if what the minor gets cannot be had here.
func addonRow(c *channel.Channel, name string, minors []kube.Version, link func(minor kube.Version, version string) (string, bool)) row {
	r := row{Name: name}
	newest := newestOffered(c, name)
	if newest != nil {
		r.Description = newest.Description
		if newest.Set {
			r.Badges = append(r.Badges, badge{"set", "plain"})
		}
	}
	entries := c.Entries(name)
	if i := slices.IndexFunc(entries, func(e channel.Entry) bool { return e.Rollout != nil && e.Yanked == nil }); i >= 0 {
		r.Badges = append(r.Badges, badge{entries[i].Version + " at " + strconv.Itoa(*entries[i].Rollout) + "%", "warn"})
	}
	r.Cells = runs(minors, func(minor kube.Version) cell {
		pick, err := routes.PickFor(c, name, minor)
		address, held := link(minor, pick.Version)
		switch {
		case err != nil:
			return cell{Tone: "none", Link: address}
		case !held:
			return cell{Text: pick.Version, Tone: "absent"}
		case pick.Version == newest.Version:
			return cell{Text: pick.Version, Tone: "new", Link: address}
		}
		return cell{Text: pick.Version, Tone: "old", Link: address}
	})
	return r
}

// newestOffered returns the newest version that is neither yanked nor still
// rolling out, or else the newest of all, or nil.
func newestOffered(c *channel.Channel, name string) *channel.Entry {
	entries := c.Entries(name)
	if len(entries) == 0 {
		return nil
	}
	return &entries[max(0, slices.IndexFunc(entries, func(e channel.Entry) bool { return e.Eligible(name, "") }))]
}

type matrixPage struct {
	Grid  grid
	Query string
	// Only is the one minor that is shown, if the visitor chose one.
	Only    kube.Version
	Choices []kube.Version
	// First and Last number the rows on this page, of Found.
	First, Last, Found int
	Previous, Next     string
}

func (s *site) matrixPage(r *http.Request, f *frame) (any, error) {
	f.Title = "Add-ons"
	c := f.Channel
	if c == nil {
		return nil, nil
	}
	p := &matrixPage{Query: strings.TrimSpace(r.FormValue("q")), Choices: routes.Minors(c)}
	p.Grid = grid{Label: "The version of each add-on that each Kubernetes minor gets", Corner: "Add-on", Minors: slices.Clone(p.Choices)}
	slices.Reverse(p.Choices)
	var err error
	if p.Only, err = chosenMinor(r); err != nil {
		return nil, err
	} else if !p.Only.IsZero() {
		p.Grid.Minors = []kube.Version{p.Only}
	}

	names := search(c, p.Query)
	pages := max(1, (len(names)+rowsPerPage-1)/rowsPerPage)
	page, _ := strconv.Atoi(r.FormValue("page"))
	page = min(max(page, 1), pages)
	p.First, p.Last, p.Found = (page-1)*rowsPerPage+1, min(page*rowsPerPage, len(names)), len(names)
	pageLink := func(n int) string {
		if n < 1 || n > pages {
			return ""
		}
		return withQuery(f.Home(), "q", p.Query, "kubernetes", r.FormValue("kubernetes"), "page", strconv.Itoa(n))
	}
	p.Previous, p.Next = pageLink(page-1), pageLink(page+1)

	for _, name := range names[p.First-1 : p.Last] {
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		address := f.Home() + "/addons/" + name
		line := addonRow(c, name, p.Grid.Minors, func(minor kube.Version, _ string) (string, bool) {
			return withQuery(address, "kubernetes", minor.String()), true
		})
		line.Link = address
		p.Grid.Rows = append(p.Grid.Rows, line)
	}
	return p, nil
}

// chosenMinor returns the zero Version if the request names none.
func chosenMinor(r *http.Request) (kube.Version, error) {
	text := r.FormValue("kubernetes")
	if text == "" {
		return kube.Version{}, nil
	}
	v, err := kube.ParseVersion(text)
	if err != nil {
		return v, &problem{http.StatusBadRequest, err.Error()}
	}
	return v.MinorOnly(), nil
}

// search returns the add-ons that have every word in their name or description:
// an exact name first, then the other names, then descriptions.
func search(c *channel.Channel, query string) []string {
	query = strings.ToLower(query)
	words := strings.Fields(query)
	if len(words) == 0 {
		return c.Names()
	}
	lacks := func(text string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	}
	var ranks [3][]string
	for _, name := range c.Names() {
		switch newest := cmp.Or(newestOffered(c, name), &channel.Entry{}); {
		case name == query:
			ranks[0] = append(ranks[0], name)
		case !lacks(name):
			ranks[1] = append(ranks[1], name)
		case !lacks(name + " " + strings.ToLower(newest.Description)):
			ranks[2] = append(ranks[2], name)
		}
	}
	return slices.Concat(ranks[:]...)
}
