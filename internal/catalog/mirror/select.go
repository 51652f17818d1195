package mirror

import (
	"maps"
	"slices"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// selector finds the entries of one channel that the options ask for.
type selector struct {
	ch    *channel.Channel
	keep  int
	picks map[string]channel.Pick
	seen  map[request]bool
}

// request is a requirement on one Kubernetes version.
type request struct {
	bundle.Requirement
	cluster kube.Version
}

// selectEntries returns the selected entries of a channel by ADDON@VERSION.
func selectEntries(ch *channel.Channel, opts Options) map[string]channel.Pick {
	s := selector{ch, opts.Keep, map[string]channel.Pick{}, map[request]bool{}}
	addons := opts.Addons
	if len(addons) == 0 {
		addons = ch.Names()
	}
	if opts.Kubernetes == "" && opts.Keep == 0 {
		for _, addon := range addons {
			for _, e := range ch.Entries(addon) {
				s.take(e.Pick(addon))
			}
		}
	}
	if opts.filtered() {
		within, _ := kube.ParseRange(opts.Kubernetes) // checked with the options
		for _, cluster := range clusters(ch, within) {
			for _, addon := range addons {
				s.satisfy(request{bundle.Requirement{Name: addon}, cluster})
			}
		}
	}
	return s.picks
}

func (s *selector) take(picks ...channel.Pick) {
	for _, pick := range picks {
		s.picks[pick.String()] = pick
	}
}

// satisfy takes the versions that meet a request, and what they require. Only those
// that every such cluster would get count towards the number to keep, so a
// version that is half rolled out comes on top.
func (s *selector) satisfy(w request) {
	allowed, err := bundle.ParseConstraint(w.Version)
	if s.seen[w] || err != nil {
		return
	}
	s.seen[w] = true
	kept := 0
	for _, e := range s.ch.Entries(w.Name) {
		if s.keep > 0 && kept == s.keep {
			return
		}
		if !e.OfferedOn(w.cluster) || !allowed.Allows(e.Version) || (s.keep > 0 && e.Yanked != nil) {
			continue
		}
		general := e.Obstacles(w.Name, "")&^channel.Yanked == 0
		if general && len(e.Requires) > 0 {
			exact := []bundle.Requirement{{Name: w.Name, Version: e.Version}}
			if solved, err := channel.Resolve(s.ch, channel.Query{Addons: exact, Kubernetes: w.cluster}); err == nil {
				s.take(solved.Addons...)
			} else if s.keep > 0 {
				continue // nothing to fall back on
			}
		}
		s.take(e.Pick(w.Name))
		for _, required := range e.Requires {
			s.satisfy(request{required, w.cluster})
		}
		if general {
			kept++
		}
	}
}

// clusters returns versions within a range that between them get every answer
// that the channel has there: each minor alone, as static views ask, and each
// release at which some range starts or ends.
func clusters(ch *channel.Channel, within kube.Range) []kube.Version {
	points := map[kube.Version]bool{}
	bounds := func(r kube.Range) {
		for _, in := range r {
			for _, v := range []kube.Version{in.From, in.Before} {
				if !v.IsZero() {
					points[v], points[v.MinorOnly()] = true, true
				}
			}
		}
	}
	bounds(within)
	for _, list := range ch.Lists {
		for i := range list.Entries {
			bounds(list.Entries[i].Kubernetes)
		}
	}
	for _, minor := range routes.Minors(ch) {
		points[minor] = true
	}
	for _, v := range slices.Collect(maps.Keys(points)) { // and the minor after a bound in mid-minor
		points[kube.Version{Major: v.Major, Minor: v.Minor}], points[kube.Minor(v.Minor+1)] = true, true
	}
	outside := func(v kube.Version) bool { return !within.Overlaps(v) }
	return slices.DeleteFunc(slices.Collect(maps.Keys(points)), outside)
}

// gaps returns what resolves in a channel, and needs a bundle that is not held.
func gaps(ch *channel.Channel, held func(channel.Pick) bool) (found []Gap) {
	lacks := func(pick channel.Pick) bool { return !held(pick) }
	if !slices.ContainsFunc(routes.List(ch).Entries, func(e routes.NamedEntry) bool { return lacks(e.Pick(e.Name)) }) {
		return nil
	}
	for _, addon := range ch.Names() {
		gap := Gap{Channel: ch.Head.Channel, Addon: addon}
		for _, minor := range routes.Minors(ch) {
			query := channel.Query{Addons: []bundle.Requirement{{Name: addon}}, Kubernetes: minor}
			solved, err := channel.Resolve(ch, query)
			if err == nil && slices.ContainsFunc(solved.Addons, lacks) {
				gap.Kubernetes = append(gap.Kubernetes, minor.String())
			}
		}
		if len(gap.Kubernetes) > 0 {
			found = append(found, gap)
		}
	}
	return found
}
