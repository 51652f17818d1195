package web

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

const rowsPerPage = 100

// matrix draws the rows of one channel.
type matrix struct {
	// later is the channel once its rollouts have finished.
	ch, later *channel.Channel
	clusterID string
	columns   []kube.Version
	// link gives a cell's address, or false if what the cluster gets cannot be had
	// here. The entry is nil where it gets nothing.
	link func(addon string, kubernetes kube.Version, e *channel.Entry) (string, bool)
}

func (m matrix) row(addon string) row {
	r := row{Name: addon}
	newest := newestOffered(m.ch, addon)
	if newest != nil {
		r.Description, r.Badges = newest[0].Description, m.badges(addon, &newest[0])
	}
	r.Bars = bars(m.columns, func(kubernetes kube.Version) cell {
		c := cluster{kubernetes, m.clusterID}
		e := c.pick(m.ch, addon)
		address, held := m.link(addon, kubernetes, e)
		switch {
		case e == nil && m.later != m.ch && c.pick(m.later, addon) != nil:
			return cell{bundle.BaseVersion(c.pick(m.later, addon).Version), address, "rollout"}
		case e == nil:
			return cell{"", address, "none"}
		case !held:
			return cell{bundle.BaseVersion(e.Version), address, "absent"}
		case bundle.CompareVersions(e.Version, newest.Name()) >= 0:
			return cell{bundle.BaseVersion(e.Version), address, "new"}
		}
		return cell{bundle.BaseVersion(e.Version), address, "old"}
	})
	return r
}

// badges name the newest rollout and the newest yank, and count the other yanks.
func (m matrix) badges(addon string, newest *channel.Entry) (all []badge) {
	switch {
	case newest.Set:
		all = append(all, badge{"set", "plain"})
	case newest.NeedsInstaller:
		all = append(all, badge{"needs an installer", "plain"})
	case !newest.Static():
		all = append(all, badge{"needs parameters", "plain"})
	}
	var yanked, rolling []version
	for _, v := range versionsOf(m.ch, addon) {
		if v.Yanked() != nil {
			yanked = append(yanked, v)
		} else if v[0].Rollout != nil {
			rolling = append(rolling, v)
		}
	}
	for _, versions := range [][]version{rolling, yanked} {
		if len(versions) == 0 {
			continue
		}
		b := versions[0].Badges()[0]
		b.Text = versions[0].Name() + " " + b.Text
		if len(versions) > 1 {
			b.Text += ", and " + strconv.Itoa(len(versions)-1) + " more"
		}
		all = append(all, b)
	}
	return all
}

type matrixPage struct {
	Grid  grid
	Query string
	// Cluster has the one Kubernetes version that is shown, if the visitor chose one.
	Cluster cluster
	Minors  []kube.Version
	// First and Last number the rows on this page, of Found.
	First, Last, Found int
	Previous, Next     string
}

func (s *site) matrixPage(r *http.Request, f *frame) (any, error) {
	f.Title = "Add-ons"
	if f.Channel == nil {
		return nil, nil
	}
	ch := f.Channel.Channel
	p := &matrixPage{Query: strings.TrimSpace(r.FormValue("q")), Minors: newestFirst(ch), Grid: matrixGrid(ch)}
	var err error
	if p.Cluster, err = clusterOf(r); err != nil {
		return nil, err
	} else if !p.Cluster.Kubernetes.IsZero() {
		p.Grid.Columns = []kube.Version{p.Cluster.Kubernetes}
	}

	names := search(ch, p.Query)
	pages := max(1, (len(names)+rowsPerPage-1)/rowsPerPage)
	page, _ := strconv.Atoi(r.FormValue("page"))
	page = min(max(page, 1), pages)
	p.First, p.Last, p.Found = (page-1)*rowsPerPage+1, min(page*rowsPerPage, len(names)), len(names)
	pageLink := func(n int) string {
		if n < 1 || n > pages {
			return ""
		}
		return p.Cluster.link(f.Home(), "q", p.Query, "page", strconv.Itoa(n))
	}
	p.Previous, p.Next = pageLink(page-1), pageLink(page+1)

	held := s.catalog.Held(r.Context())
	link := func(addon string, kubernetes kube.Version, e *channel.Entry) (string, bool) {
		return p.Cluster.on(kubernetes).link(f.Home() + "/addons/" + addon), e != nil && held(e.Pick(addon))
	}
	m := matrix{ch, afterRollouts(ch), p.Cluster.ID, p.Grid.Columns, link}
	for _, name := range names[p.First-1 : p.Last] {
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		line := m.row(name)
		line.Link = p.Cluster.link(f.Home() + "/addons/" + name)
		p.Grid.Rows = append(p.Grid.Rows, line)
	}
	return p, nil
}

func matrixGrid(ch *channel.Channel) grid {
	return grid{
		Label:  "The version of each add-on that each Kubernetes minor gets from " + ch.Head.Channel,
		Corner: "Add-on", Columns: routes.Minors(ch),
	}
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
		switch newest := newestOffered(c, name); {
		case name == query:
			ranks[0] = append(ranks[0], name)
		case !lacks(name):
			ranks[1] = append(ranks[1], name)
		case newest != nil && !lacks(name+" "+strings.ToLower(newest[0].Description)):
			ranks[2] = append(ranks[2], name)
		}
	}
	return slices.Concat(ranks[:]...)
}
