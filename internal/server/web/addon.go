package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

const (
	versionsShown   = 20
	dependantsShown = 30
)

type addonPage struct {
	Name, Address string
	// Entry is the version that the page is about.
	Entry *channel.Entry
	// Previous is the next older version, if there is one.
	Previous string
	Versions []channel.Entry
	Grid     grid
	// AllVersions is the address that lists them all, if this page does not.
	AllVersions string

	Minor   kube.Version
	Choices []kube.Version
	// Pinned marks a version that the visitor chose and the minor would not get.
	Pinned bool
	// Base is the server's address, which starts each command.
	Base     string
	Commands []command
	Warnings []string
	NoFit    *channel.Explanation

	Requires   []relation
	Needs      []relation
	RequiredBy []relation
	MoreUsers  int

	Facts *facts
	// Unread says why there are no Facts.
	Unread string
}

// command is a shell command with the server's address in the middle.
type command struct{ Before, After string }

// relation is an add-on or a kind that the version has to do with.
type relation struct {
	Text, Link string
	Providers  []relation
}

func (s *site) addonPage(r *http.Request, f *frame) (any, error) {
	c, name := f.Channel, r.PathValue("addon")
	if len(c.Entries(name)) == 0 {
		return nil, notFound("Channel %s has no add-on named %.80q.", c.Head.Channel, name)
	}
	p := &addonPage{Name: name, Address: f.Home() + "/addons/" + name, Versions: c.Entries(name), Choices: routes.Minors(c), Base: baseOf(r)}
	slices.Reverse(p.Choices)
	if err := p.choose(r, c); err != nil {
		return nil, err
	}
	f.Title = name + " " + p.Entry.Version
	p.setCommands(c)
	p.setGrid(c, r.FormValue("versions") == "all")
	p.setRelations(f)

	var err error
	if p.Facts, err = s.factsOf(r.Context(), p.Entry.Pick(name)); err != nil {
		p.Unread = s.asProblem(r, err).Text // what the channel says is still worth showing
	}
	return p, nil
}

// Manifest returns the path of the version's published bytes.
func (p *addonPage) Manifest() string {
	return routes.Route{Kind: routes.Package, Addon: p.Name, Version: p.Entry.Version}.Path()
}

// choose settles the version and the minor. Either follows from the other, and
// with neither it is the newest minor that gets anything.
func (p *addonPage) choose(r *http.Request, c *channel.Channel) (err error) {
	if p.Minor, err = chosenMinor(r); err != nil {
		return err
	}
	if r.FormValue("version") != "" {
		if p.Entry, err = chosenEntry(r, c, "version"); err != nil {
			return err
		}
	}
	pickAt := func(minor kube.Version) *channel.Entry {
		pick, _ := routes.PickFor(c, p.Name, minor) // a failure names no version
		return c.Entry(p.Name, pick.Version)
	}
	for _, suits := range []func(kube.Version) bool{
		func(v kube.Version) bool { e := pickAt(v); return e != nil && (p.Entry == nil || e == p.Entry) },
		func(v kube.Version) bool { return p.Entry != nil && p.Entry.Kubernetes.Contains(v) },
	} {
		if i := slices.IndexFunc(p.Choices, suits); i >= 0 && p.Minor.IsZero() {
			p.Minor = p.Choices[i]
		}
	}
	if p.Minor.IsZero() {
		p.Minor = c.Index.Newest().MinorOnly()
	}
	picked := pickAt(p.Minor)
	p.Pinned = p.Entry != nil && p.Entry != picked
	p.Entry = cmp.Or(p.Entry, picked, newestOffered(c, p.Name))
	p.Previous = olderThan(p.Versions, p.Entry)
	return nil
}

func chosenEntry(r *http.Request, c *channel.Channel, parameter string) (*channel.Entry, error) {
	name, text := r.PathValue("addon"), r.FormValue(parameter)
	// A "+" that was typed into the address arrives as a space.
	version, _ := bundle.NormalizeVersion(strings.ReplaceAll(text, " ", "+"))
	if e := c.Entry(name, version); e != nil {
		return e, nil
	}
	return nil, notFound("Channel %s has no version %.80q of %.80s.", c.Head.Channel, text, name)
}

func olderThan(entries []channel.Entry, e *channel.Entry) string {
	for _, other := range entries {
		if bundle.CompareVersions(other.Version, e.Version) < 0 {
			return other.Version
		}
	}
	return ""
}

// baseOf guesses the server's address. The page's script puts it right where a
// proxy has changed it.
func baseOf(r *http.Request) string {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func (p *addonPage) setCommands(c *channel.Channel) {
	wanted := bundle.Requirement{Name: p.Name}
	if p.Pinned {
		wanted.Version = p.Entry.Version
	}
	resolution, err := channel.Resolve(c, channel.Query{Addons: []bundle.Requirement{wanted}, Kubernetes: p.Minor})
	if err != nil {
		p.NoFit = &channel.Explanation{Reasons: []string{err.Error()}}
		if noFit, ok := errors.AsType[*channel.NoFitError](err); ok {
			*p.NoFit = noFit.Explain()
		}
		return
	}
	p.Warnings = resolution.Warnings
	on := func(verb string, kind routes.Kind) command {
		path := routes.Route{Kind: kind, Channel: c.Head.Channel, Kubernetes: p.Minor, Addon: p.Name}.Path()
		return command{"kubectl " + verb + " -f '", "/" + withQuery(path, "version", wanted.Version) + "'"}
	}
	if slices.ContainsFunc(resolution.Addons, func(pick channel.Pick) bool { return len(c.Entry(pick.Name, pick.Version).Serves) > 0 }) {
		p.Commands = append(p.Commands, on("apply --server-side", routes.CRDs), on("wait --for condition=Established", routes.CRDs))
	}
	p.Commands = append(p.Commands, on("apply --server-side", routes.All))
}

// setGrid shows where each version fits, and where it is the one that is picked.
func (p *addonPage) setGrid(c *channel.Channel, all bool) {
	p.Grid = grid{Label: "Where each version of " + p.Name + " fits", Corner: "Version", Minors: routes.Minors(c)}
	picks, picked := map[kube.Version]string{}, map[string]bool{}
	for _, minor := range p.Grid.Minors {
		pick, _ := routes.PickFor(c, p.Name, minor)
		picks[minor], picked[pick.Version] = pick.Version, true
	}
	for i := range p.Versions {
		e := &p.Versions[i]
		if !all && i >= versionsShown && e != p.Entry && !picked[e.Version] {
			p.AllVersions = withQuery(p.Address, "version", p.Entry.Version, "versions", "all") + "#versions"
			continue
		}
		r := row{Name: e.Version, Link: withQuery(p.Address, "version", e.Version), Current: e == p.Entry, Description: e.Kubernetes.String()}
		if e.Yanked != nil {
			r.Badges, r.Description = append(r.Badges, badge{"yanked", "bad"}), e.Yanked.Reason
		}
		if e.Rollout != nil {
			r.Badges = append(r.Badges, badge{strconv.Itoa(*e.Rollout) + "% rollout", "warn"})
		}
		r.Cells = runs(p.Grid.Minors, func(minor kube.Version) cell {
			link := withQuery(p.Address, "version", e.Version, "kubernetes", minor.String())
			switch {
			case picks[minor] == e.Version:
				return cell{Text: "picked", Tone: "new", Link: link}
			case e.Kubernetes.Contains(minor):
				return cell{Text: "fits", Tone: "old", Link: link}
			}
			return cell{Tone: "none"}
		})
		p.Grid.Rows = append(p.Grid.Rows, r)
	}
}

func (p *addonPage) setRelations(f *frame) {
	c := f.Channel
	related := func(name, text string) relation {
		if c.Index.Addon(name) == nil {
			return relation{Text: fmt.Sprintf("%s (not in this channel)", text)}
		}
		return relation{Text: text, Link: f.Home() + "/addons/" + name}
	}
	for _, r := range p.Entry.Requires {
		p.Requires = append(p.Requires, related(r.Name, strings.TrimSpace(r.Name+" "+r.Version)))
	}
	for _, kind := range p.Entry.Needs {
		need := relation{Text: kind}
		for _, name := range c.Providers([]string{kind}) {
			if slices.ContainsFunc(c.Entries(name), func(e channel.Entry) bool { return slices.Contains(e.Serves, kind) }) {
				need.Providers = append(need.Providers, related(name, name))
			}
		}
		p.Needs = append(p.Needs, need)
	}
	for _, a := range c.Index.Addons {
		switch {
		case !slices.Contains(a.Requires, p.Name):
		case len(p.RequiredBy) == dependantsShown:
			p.MoreUsers++
		default:
			p.RequiredBy = append(p.RequiredBy, related(a.Name, a.Name))
		}
	}
}
