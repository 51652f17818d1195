package routes

import (
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/pkg/bundle"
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
}

// Static returns the selected views by path. It leaves out those that do not resolve,
// that need a bundle which is not held or is not [channel.Entry.Static],
// and that no client can ask for. It reads
// no bundle, so the number of files is known before any work is done.
func Static(ch *channel.Channel, sel Selection) (map[string]*Doc, error) {
	v := staticViews{ch: ch, sel: sel, docs: map[string]*Doc{}}
	if slices.Contains(sel.Families, FamilyChannels) {
		v.addChannelViews()
	}
	for _, minor := range sel.Minors {
		if slices.Contains(sel.Families, FamilyOperator) {
			v.addOperatorViews(minor)
		}
		if slices.Contains(sel.Families, FamilyKops) {
			v.addKopsViews(minor)
		}
	}
	return v.docs, v.err
}

type staticViews struct {
	ch   *channel.Channel
	sel  Selection
	docs map[string]*Doc
	err  error
}

func (v *staticViews) addChannelViews() {
	v.add(Route{Kind: Entries})
	for _, e := range List(v.ch).Entries {
		v.addPinned(Route{Kind: Package, Version: e.Version}, e.Pick(e.Name))
	}
	for _, minor := range v.sel.Minors {
		v.add(Route{Kind: Picks, Kubernetes: minor})
		for _, addon := range v.ch.Names() {
			for _, kind := range []Kind{Manifest, Resolution, All, CRDs} {
				v.add(Route{Kind: kind, Kubernetes: minor, Addon: addon})
			}
		}
	}
}

// addOperatorViews has each version that an operator could pin, also outside its range.
func (v *staticViews) addOperatorViews(minor kube.Version) {
	if operatorChannelName.MatchString(v.ch.Head.Channel) {
		v.add(Route{Kind: OperatorChannel, Kubernetes: minor})
	}
	for _, e := range List(v.ch).Entries {
		base := bundle.BaseVersion(e.Version)
		if e.Set || (base != e.Version && !e.Kubernetes.Overlaps(minor)) { // a pin names no other minor's variant
			continue
		}
		v.addPinned(Route{Kind: OperatorPackage, Kubernetes: minor, Version: e.Version}, e.Pick(e.Name))
		if base != e.Version && e.OfferedOn(minor) {
			v.addPinned(Route{Kind: OperatorPackage, Kubernetes: minor, Version: base}, e.Pick(e.Name))
		}
	}
}

func (v *staticViews) addKopsViews(minor kube.Version) {
	for _, addon := range v.ch.Names() {
		if doc := v.add(Route{Kind: Kops, Kubernetes: minor, Addon: addon}); doc != nil {
			for _, pick := range withoutSets(v.ch, doc.manifests) {
				v.addPinned(Route{Kind: KopsPackage, Kubernetes: minor, Version: pick.Version}, pick)
			}
		}
	}
}

// add returns the view, if it is kept.
func (v *staticViews) add(r Route) *Doc {
	r.Channel = v.ch.Head.Channel
	doc, err := Plan(v.ch, r, v.sel.Options)
	if err != nil {
		if v.err == nil && !errors.Is(err, channel.ErrNothingFits) {
			v.err = fmt.Errorf("%s: %w", r.Path(), err)
		}
		return nil
	}
	return v.keep(r, doc)
}

func (v *staticViews) addPinned(r Route, pick channel.Pick) {
	r.Channel, r.Addon = v.ch.Head.Channel, pick.Name
	v.keep(r, PlanPinned(v.ch, pick, r, v.sel.Options))
}

func (v *staticViews) keep(r Route, doc *Doc) *Doc {
	absent := func(p channel.Pick) bool { return !v.sel.holds(p) }
	incomplete := func(p channel.Pick) bool { return !v.ch.Entry(p.Name, p.Version).Static() }
	if slices.ContainsFunc(doc.Picks, absent) || slices.ContainsFunc(doc.manifests, incomplete) {
		return nil
	}
	v.docs[r.Path()] = doc
	return doc
}
