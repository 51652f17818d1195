package channel

import (
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
)

// Providers returns the add-ons that may define one of the custom kinds, given
// as group/version/Kind. With their lists loaded, the warnings of [Resolve]
// name only those that do.
func (c *Channel) Providers(kinds []string) []string {
	var names []string
	for i := range c.Index.Addons {
		a := &c.Index.Addons[i]
		if len(a.Groups) > 0 && slices.ContainsFunc(kinds, func(kind string) bool {
			group, _, _ := strings.Cut(kind, "/")
			return slices.Contains(a.Groups, group)
		}) {
			names = append(names, a.Name)
		}
	}
	return names
}

// installOrder lists the chosen add-ons, each after all that it depends on and
// otherwise as they were asked for.
func (s *solver) installOrder() []*node {
	if len(s.queue) < 2 {
		return s.queue
	}
	s.linkOptionalAPIs()
	order := make([]*node, 0, len(s.queue))
	s.visit++
	var place func(n *node)
	place = func(n *node) {
		if n.visited != s.visit {
			n.visited = s.visit
			for _, first := range n.after {
				place(first)
			}
			order = append(order, n)
		}
	}
	for _, n := range s.queue {
		place(n)
	}
	return order
}

// linkCustomKinds works out what each add-on comes after: what it requires,
// and what defines the custom kinds that it uses. It warns of the kinds that
// nothing will have defined in time.
func (s *solver) linkCustomKinds() (warnings []string) {
	anyNeeds := false
	for _, n := range s.queue {
		anyNeeds = anyNeeds || len(n.entry.Needs) > 0
		for _, r := range n.entry.Requires {
			if m := s.nodes[r.Name]; m != nil && m.entry != nil {
				n.after = append(n.after, m)
			}
		}
	}
	if !anyNeeds {
		return nil
	}
	definers := map[string]*node{}
	for _, n := range slices.Backward(s.queue) {
		for _, kind := range n.entry.Serves {
			definers[kind], definers[withoutVersion(kind)] = n, n
		}
	}
	for _, n := range s.queue {
		var missing []string
		for _, kind := range n.entry.Needs {
			definer := definers[kind]
			if definer == nil {
				if other := definers[withoutVersion(kind)]; other != nil {
					warnings = append(warnings,
						fmt.Sprintf("%s uses %s, but %s defines that kind only in other versions", n, kind, other))
				} else {
					missing = append(missing, kind)
				}
				continue
			}
			if slices.Contains(n.after, definer) {
				continue
			}
			s.visit++
			if s.comesAfter(definer, n) {
				warnings = append(warnings, fmt.Sprintf("%s uses %s, which %s defines, "+
					"but must be installed before it: apply the CRDs first", n, kind, definer))
				continue
			}
			n.after = append(n.after, definer)
		}
		warnings = append(warnings, s.missingKindWarnings(n, missing)...)
	}
	return warnings
}

// linkOptionalAPIs puts each add-on after those that define an API which it can
// make use of, where that makes no cycle.
func (s *solver) linkOptionalAPIs() {
	for _, n := range s.queue {
		if len(n.entry.OptionalAPIs) == 0 {
			continue
		}
		for _, definer := range s.queue {
			s.visit++
			defines := slices.ContainsFunc(n.entry.OptionalAPIs, bundle.ServesAPIs(definer.entry.Serves))
			if defines && !s.comesAfter(definer, n) {
				n.after = append(n.after, definer)
			}
		}
	}
}

func (s *solver) comesAfter(n, first *node) bool {
	if n == first || n.visited == s.visit {
		return n == first
	}
	n.visited = s.visit
	return slices.ContainsFunc(n.after, func(m *node) bool { return s.comesAfter(m, first) })
}

// missingKindWarnings gives one warning for all the kinds that the same
// add-ons would define.
func (s *solver) missingKindWarnings(n *node, missing []string) (warnings []string) {
	var remedies []string
	kinds := map[string][]string{}
	for _, kind := range missing {
		providers := slices.DeleteFunc(s.channel.Providers([]string{kind}), func(name string) bool {
			list := s.channel.Lists[name]
			return name == n.name || list != nil && !slices.ContainsFunc(list.Entries, func(e Entry) bool {
				return e.Yanked == nil && slices.Contains(e.Serves, kind)
			})
		})
		provided := func(name string) bool {
			_, there := s.query.Provided[name]
			return there
		}
		if slices.ContainsFunc(providers, provided) {
			continue
		}
		remedy := "no add-on in the channel does, so the cluster must have the CRD already"
		if len(providers) > 0 {
			for i, name := range providers {
				if m := s.nodes[name]; m != nil && m.entry != nil {
					providers[i] = "another version of " + name
				}
			}
			remedy = sentenceList(providers, "or", 5) + " would"
		}
		if kinds[remedy] == nil {
			remedies = append(remedies, remedy)
		}
		kinds[remedy] = append(kinds[remedy], kind)
	}
	for _, remedy := range remedies {
		warnings = append(warnings, fmt.Sprintf("%s uses %s, which no selected add-on defines: %s",
			n, sentenceList(kinds[remedy], "and", 6), remedy))
	}
	return warnings
}

// withoutVersion turns group/version/Kind into group//Kind.
func withoutVersion(kind string) string {
	group, rest, _ := strings.Cut(kind, "/")
	_, name, _ := strings.Cut(rest, "/")
	return group + "//" + name
}
