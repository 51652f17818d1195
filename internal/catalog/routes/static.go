package routes

import (
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// Family is a group of views that a mirror writes or leaves out together.
type Family string

// The families. FamilyChannels includes the packages folder.
const (
	FamilyChannels Family = "channels"
	FamilyOperator Family = "operator"
	FamilyKops     Family = "kops"
)

// ParseFamily reads a family's name.
func ParseFamily(name string) (Family, error) {
	if f := Family(name); slices.Contains([]Family{FamilyChannels, FamilyOperator, FamilyKops}, f) {
		return f, nil
	}
	return "", fmt.Errorf("%q is not a kind of view: want channels, operator or kops", name)
}

// Selection says which views of a channel a static host holds.
type Selection struct {
	Options
	Families []Family
	Minors   []kube.Version
	// Held reports whether the host has a bundle. A view that needs one that it
	// lacks is left out. Nil holds all.
	Held func(channel.Pick) bool
}

// Static returns the selected views that resolve, by path.
func Static(ch *channel.Channel, sel Selection) (map[string]*Doc, error) {
	s := site{ch, sel, map[string]*Doc{}, nil}
	channels, operator := slices.Contains(sel.Families, FamilyChannels), slices.Contains(sel.Families, FamilyOperator)
	if channels {
		s.add(Route{Kind: Entries})
		s.addVersions(Route{Kind: Package})
	}
	for _, minor := range sel.Minors {
		if operator {
			s.add(Route{Kind: OperatorChannel, Kubernetes: minor})
			s.addVersions(Route{Kind: OperatorPackage, Kubernetes: minor})
		}
		if channels {
			s.add(Route{Kind: Picks, Kubernetes: minor})
		}
		for _, addon := range ch.Names() {
			s.addAddon(Route{Kubernetes: minor, Addon: addon})
		}
	}
	return s.docs, s.err
}

type site struct {
	ch   *channel.Channel
	sel  Selection
	docs map[string]*Doc
	err  error
}

func (s *site) addAddon(r Route) {
	if slices.Contains(s.sel.Families, FamilyChannels) {
		for _, r.Kind = range []Kind{Manifest, Resolution, All, CRDs} {
			s.add(r)
		}
	}
	if r.Kind = Kops; slices.Contains(s.sel.Families, FamilyKops) {
		for _, pick := range withoutSets(s.ch, s.add(r)) {
			s.addPinned(Route{Kind: KopsPackage, Kubernetes: r.Kubernetes}, pick)
		}
	}
}

// add returns the picks of the view, if it is kept.
func (s *site) add(r Route) []channel.Pick {
	r.Channel = s.ch.Head.Channel
	doc, err := Plan(s.ch, r, s.sel.Options)
	if err != nil {
		if s.err == nil && !errors.Is(err, channel.ErrNothingFits) {
			s.err = fmt.Errorf("%s: %w", r.Path(), err)
		}
		return nil
	}
	return s.keep(r, doc)
}

func (s *site) addVersions(r Route) {
	for _, e := range List(s.ch).Entries {
		s.addPinned(r, e.Pick(e.Name))
	}
}

func (s *site) addPinned(r Route, pick channel.Pick) {
	r.Channel, r.Addon, r.Version = s.ch.Head.Channel, pick.Name, pick.Version
	s.keep(r, PlanPinned(pick, r, s.sel.Options))
}

func (s *site) keep(r Route, doc *Doc) []channel.Pick {
	if s.sel.Held != nil && slices.ContainsFunc(doc.Picks, func(p channel.Pick) bool { return !s.sel.Held(p) }) {
		return nil
	}
	s.docs[r.Path()] = doc
	return doc.Picks
}
