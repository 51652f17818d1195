package web

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// version is what people mean by one: its only entry, or all its variants. They
// are yanked and rolled out together.
type version []channel.Entry

// versionsOf returns an add-on's versions, newest first.
func versionsOf(ch *channel.Channel, addon string) (all []version) {
	for entries := ch.Entries(addon); len(entries) > 0; {
		n := 1
		for n < len(entries) && bundle.BaseVersion(entries[n].Version) == bundle.BaseVersion(entries[0].Version) {
			n++
		}
		all, entries = append(all, entries[:n]), entries[n:]
	}
	return all
}

// Name leaves out a variant's label.
func (v version) Name() string { return bundle.BaseVersion(v[0].Version) }

// Yanked is nil for a version that is not.
func (v version) Yanked() *channel.Yank { return v[0].Yanked }

func (v version) has(e *channel.Entry) bool {
	return e != nil && bundle.BaseVersion(e.Version) == v.Name()
}

// Kubernetes is the range on which some variant is offered.
func (v version) Kubernetes() (all kube.Range) {
	for i := range v {
		all = all.Union(v[i].Kubernetes)
	}
	return all
}

// variantFor returns the variant that a Kubernetes version gets, or else the newest.
func (v version) variantFor(kubernetes kube.Version) *channel.Entry {
	return &v[max(0, slices.IndexFunc(v, func(e channel.Entry) bool { return e.OfferedOn(kubernetes) }))]
}

// Badges mark a yank, and a rollout that has not finished.
func (v version) Badges() []badge {
	switch e := &v[0]; {
	case e.Yanked != nil:
		return []badge{{"yanked", "bad"}}
	case e.Halt != nil:
		return []badge{{"halted", "bad"}}
	case e.Rollout != nil:
		return []badge{{"at " + strconv.Itoa(*e.Rollout) + "%", "warn"}}
	}
	return nil
}

// chosenVersion reads a query parameter. It returns nil if that is not given.
func chosenVersion(r *http.Request, ch *channel.Channel, parameter string) (version, error) {
	addon, text := r.PathValue("addon"), r.FormValue(parameter)
	if text == "" {
		return nil, nil
	}
	// A "+" that was typed into the address arrives as a space.
	name, err := bundle.NormalizeVersion(strings.ReplaceAll(text, " ", "+"))
	if variants := ch.Variants(addon, bundle.BaseVersion(name)); err == nil && len(variants) > 0 {
		return variants, nil
	}
	return nil, notFound("Channel %s has no version %.80q of %.80s.", ch.Head.Channel, text, addon)
}

// newestOffered returns the newest version that is neither yanked nor still
// rolling out, or else the newest of all, or nil.
func newestOffered(ch *channel.Channel, addon string) version {
	entries := ch.Entries(addon)
	if len(entries) == 0 {
		return nil
	}
	i := max(0, slices.IndexFunc(entries, func(e channel.Entry) bool { return e.Eligible(addon, "") }))
	return ch.Variants(addon, bundle.BaseVersion(entries[i].Version))
}

// before returns the version that comes before v, or nil.
func before(all []version, v version) version {
	if i := slices.IndexFunc(all, func(other version) bool { return other.Name() == v.Name() }); i+1 < len(all) {
		return all[i+1]
	}
	return nil
}
