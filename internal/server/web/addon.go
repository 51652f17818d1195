package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

const (
	versionsShown   = 20
	dependantsShown = 30
)

type addonPage struct {
	Name, Address string
	Cluster       cluster
	Minors        []kube.Version

	// Version is the one that the page is about, and Entry its variant for the cluster.
	Version version
	Entry   *channel.Entry
	// Chosen marks a version that the visitor chose, and Pinned one that the cluster would not get.
	Chosen, Pinned bool
	Versions       []version
	// Previous is the next older version, if there is one.
	Previous version
	Grid     grid
	// AllVersions is the address that lists them all, if this page does not.
	AllVersions string

	Install install
	Fleet   *progress

	Requires   []relation
	Needs      []relation
	RequiredBy []relation
	MoreUsers  int

	// Parts are the add-on and then what it requires, unless that is Unresolved.
	Parts      []part
	Unresolved bool
}

// relation is an add-on or a kind that the version has to do with.
type relation struct {
	Text, Link string
	Providers  []relation
}

func (s *site) addonPage(r *http.Request, f *frame) (any, error) {
	ch, name := f.Channel.Channel, r.PathValue("addon")
	p := &addonPage{
		Name: name, Address: f.Home() + "/addons/" + name, Versions: versionsOf(ch, name), Minors: newestFirst(ch),
	}
	if len(p.Versions) == 0 {
		return nil, noAddon(ch, name)
	}
	if err := p.choose(r, ch, s.catalog.Held(r.Context())); err != nil {
		return nil, err
	}
	f.Title = name + " " + p.Version.Name()
	s.setInstall(r, f, p)
	p.setGrid(ch, r.FormValue("versions") == "all")
	p.setRelations(f)
	p.Fleet = s.progressOf(r.Context(), f, p)
	return p, nil
}

func noAddon(ch *channel.Channel, name string) error {
	return notFound("Channel %s has no add-on named %.80q.", ch.Head.Channel, name)
}

// choose settles the version and the Kubernetes version. Either follows from the
// other, and with neither it is the newest minor that gets anything.
func (p *addonPage) choose(r *http.Request, ch *channel.Channel, held func(channel.Pick) bool) (err error) {
	if p.Cluster, err = clusterOf(r); err != nil {
		return err
	}
	if p.Version, err = chosenVersion(r, ch, "version"); err != nil {
		return err
	}
	p.Chosen = p.Version != nil
	later := afterRollouts(ch)
	if p.Cluster.Kubernetes.IsZero() {
		p.Cluster.Kubernetes = p.likeliestMinor(ch, later, held)
	}
	picked := p.Cluster.pick(ch, p.Name)
	if p.Chosen {
		p.Pinned = !p.Version.has(picked)
	} else if shown := cmp.Or(picked, p.Cluster.pick(later, p.Name)); shown != nil {
		p.Version = p.Versions[slices.IndexFunc(p.Versions, func(v version) bool { return v.has(shown) })]
	} else {
		p.Version = newestOffered(ch, p.Name)
	}
	p.Entry, p.Previous = p.Version.variantFor(p.Cluster.Kubernetes), before(p.Versions, p.Version)
	if p.Version.has(picked) {
		p.Entry = picked
	}
	return nil
}

// likeliestMinor prefers one on which the version can be installed from here, and now.
func (p *addonPage) likeliestMinor(ch, later *channel.Channel, held func(channel.Pick) bool) kube.Version {
	var unheld kube.Version
	for _, ch := range []*channel.Channel{ch, later} {
		for _, minor := range p.Minors {
			switch e := p.Cluster.on(minor).pick(ch, p.Name); {
			case e == nil, p.Chosen && !p.Version.has(e):
			case held(e.Pick(p.Name)):
				return minor
			default:
				unheld = cmp.Or(unheld, minor)
			}
		}
	}
	if !unheld.IsZero() {
		return unheld
	}
	if i := slices.IndexFunc(p.Minors, p.Version.Kubernetes().Contains); i >= 0 {
		return p.Minors[i]
	}
	return ch.Index.Newest().MinorOnly()
}

func (s *site) setInstall(r *http.Request, f *frame, p *addonPage) {
	ch := f.Channel.Channel
	c := commands{
		channel: ch.Head.Channel, addon: p.Name, cluster: p.Cluster, imageRegistry: s.opts.ImageRegistry, auth: f.Auth,
	}
	if p.Pinned {
		c.pin = p.Version.Name()
	}
	resolution, err := p.Cluster.resolve(ch, p.Name, c.pin)
	if err != nil {
		picks, resolved := brought(ch, p.Name, p.Entry, p.Cluster)
		p.Parts, p.Unresolved = s.partsOf(r.Context(), p.Name, picks), !resolved
		p.Install.readFields(r, p.Parts)
		p.Install.explain(ch, p.Cluster, p.Name, c.pin, err)
		return
	}
	p.Parts = s.partsOf(r.Context(), p.Name, resolution.Addons)
	c.values = p.Install.readFields(r, p.Parts)
	p.Install.setCommands(f.Channel, resolution, p.Parts, c)
}

// Own is the add-on's own bundle.
func (p *addonPage) Own() part { return p.Parts[0] }

// Manifest returns the path of the version's published bytes, or "" if they are no use by themselves.
func (p *addonPage) Manifest() string {
	if !p.Entry.Static() || p.Entry.Set {
		return ""
	}
	return routes.Route{Kind: routes.Package, Addon: p.Name, Version: p.Entry.Version}.Path()
}

// Following returns the address of the page with no version chosen.
func (p *addonPage) Following() string { return p.Cluster.link(p.Address) }

// Changes returns the address of the diff with the previous version.
func (p *addonPage) Changes() string {
	return withQuery(p.Address+"/diff", "from", p.Previous.Name(), "to", p.Version.Name())
}

// All adds up the parts, for the sections that say "None." of nothing.
func (p *addonPage) All() (all part) {
	for _, part := range p.Parts {
		all.Images = append(all.Images, part.Images...)
		all.Parameters = append(all.Parameters, part.Parameters...)
		all.Hooks = append(all.Hooks, part.Hooks...)
		all.Secrets = append(all.Secrets, part.Secrets...)
		all.Conditions = append(all.Conditions, part.Conditions...)
		all.Subjects = append(all.Subjects, part.Subjects...)
		all.Namespaced += part.Namespaced
		all.Cut, all.TooLarge = all.Cut || part.Cut, all.TooLarge || part.TooLarge
		all.Unread = cmp.Or(all.Unread, part.Unread)
	}
	return all
}

func (p *addonPage) setRelations(f *frame) {
	ch := f.Channel
	related := func(name, text string) relation {
		if ch.Index.Addon(name) == nil {
			return relation{Text: fmt.Sprintf("%s (not in this channel)", text)}
		}
		return relation{Text: text, Link: p.Cluster.link(f.Home() + "/addons/" + name)}
	}
	for _, r := range p.Entry.Requires {
		p.Requires = append(p.Requires, related(r.Name, strings.TrimSpace(r.Name+" "+r.Version)))
	}
	for _, kind := range p.Entry.Needs {
		need := relation{Text: kind}
		serves := func(e channel.Entry) bool { return slices.Contains(e.Serves, kind) }
		for _, name := range ch.Providers([]string{kind}) {
			if slices.ContainsFunc(ch.Entries(name), serves) {
				need.Providers = append(need.Providers, related(name, name))
			}
		}
		p.Needs = append(p.Needs, need)
	}
	for _, a := range ch.Index.Addons {
		switch {
		case !slices.Contains(a.Requires, p.Name):
		case len(p.RequiredBy) == dependantsShown:
			p.MoreUsers++
		default:
			p.RequiredBy = append(p.RequiredBy, related(a.Name, a.Name))
		}
	}
}
