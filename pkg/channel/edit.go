package channel

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// ErrConflict marks edits that cannot be made to a channel as it now stands.
var ErrConflict = errors.New("conflict")

// Op is what an [Edit] does.
type Op string

// The edits that a channel takes.
const (
	OpAdd     Op = "add"
	OpRemove  Op = "remove"
	OpYank    Op = "yank"
	OpUnyank  Op = "unyank"
	OpRollout Op = "rollout"
	OpRange   Op = "range"
	OpPurge   Op = "purge"
)

// Edit changes one version, with all of its variants. It says what should hold
// afterwards, so making it twice is the same as making it once.
type Edit struct {
	Op      Op     `json:"op"`
	Addon   string `json:"addon"`
	Version string `json:"version"`
	// AllBuilds extends a yank, unyank or purge from 1.2.3 to 1.2.3+1 and every other build.
	AllBuilds bool `json:"allBuilds,omitempty"`
	// Entry is what to add. An entry that is there already keeps its range,
	// yank and rollout, and a new one is yanked if a [Withdrawal] covers it.
	Entry *Entry `json:"entry,omitempty"`
	// Fit is the new range.
	Fit *Fit `json:"fit,omitempty"`
	// Reason is why the version is yanked or purged. With a rollout to 0, it makes a [Halt].
	Reason string `json:"reason,omitempty"`
	// FromSpec sets [Yank.FromSpec], and leaves yanks that lack it as they are.
	FromSpec bool `json:"fromSpec,omitempty"`
	// Percent is the share of clusters to roll out to.
	Percent int `json:"percent,omitempty"`
	// Expect is the share that the writer of a rollout saw. If another writer has
	// changed it since, the edit conflicts, so a raise never undoes a halt.
	Expect *int `json:"expect,omitempty"`
}

// Empty returns a channel with no head and no add-ons, to which edits can be
// applied.
func Empty(name string) *Channel {
	newest := kube.Minor(kube.NewestMinor()).String()
	return &Channel{
		Head:  &Head{Channel: name},
		Index: &Index{APIVersion: document.APIVersion, Kind: "ChannelIndex", NewestKubernetes: newest},
	}
}

// Apply returns the channel as it would be after edits, under the same head,
// and the events of those that made a difference. The lists of the edited
// add-ons must be loaded.
func (c *Channel) Apply(edits []Edit) (*Channel, []Event, error) {
	ed := editor{
		channel: c, withdrawn: c.Index.Withdrawn,
		entries: map[string]map[string]Entry{}, changed: map[string]bool{},
	}
	for _, edit := range edits {
		if err := ed.apply(edit); err != nil {
			return nil, nil, err
		}
	}

	index := *c.Index
	index.Withdrawn = ed.withdrawn
	index.Addons = slices.DeleteFunc(append([]Addon{}, index.Addons...), func(a Addon) bool {
		return ed.changed[a.Name]
	})
	next := &Channel{Head: c.Head, Index: &index, Lists: map[string]*EntryList{}}
	maps.Copy(next.Lists, c.Lists)
	for name := range ed.changed {
		delete(next.Lists, name)
		if len(ed.entries[name]) == 0 {
			continue
		}
		list, err := newEntryList(name, ed.entries[name])
		if err != nil {
			return nil, nil, err
		}
		next.Lists[name] = list
		index.Addons = append(index.Addons, list.summary())
	}
	slices.SortFunc(index.Addons, func(a, b Addon) int { return strings.Compare(a.Name, b.Name) })
	var err error
	index.Raw, err = document.Marshal(&index)
	return next, ed.events, err
}

// Share returns a percentage as [Entry.Rollout] holds it.
func Share(percent int) *int {
	if percent == 100 {
		return nil
	}
	return &percent
}

// Equal reports whether two fits have the same range for the same reasons.
func (f Fit) Equal(o Fit) bool {
	same := func(a, b kube.Limit) bool { return a.String() == b.String() }
	return f.Kubernetes.Equal(o.Kubernetes) && f.Declared == o.Declared &&
		slices.Equal(f.FeatureGates, o.FeatureGates) &&
		f.SetIn == o.SetIn && f.Variant == o.Variant && f.Runs.Equal(o.Runs) &&
		slices.EqualFunc(f.Limits, o.Limits, same) && slices.EqualFunc(f.Dropped, o.Dropped, same)
}

func newEntryList(name string, entries map[string]Entry) (*EntryList, error) {
	list := &EntryList{
		APIVersion: document.APIVersion, Kind: "EntryList", Name: name, Entries: slices.Collect(maps.Values(entries)),
	}
	slices.SortFunc(list.Entries, func(a, b Entry) int { return bundle.CompareVersions(b.Version, a.Version) })
	var err error
	list.Raw, err = document.Marshal(list)
	return list, err
}

// summary sums the list up for the index.
func (l *EntryList) summary() Addon {
	groups, requires := map[string]bool{}, map[string]bool{}
	for _, e := range l.Entries {
		for _, kind := range e.Serves {
			group, _, _ := strings.Cut(kind, "/")
			groups[group] = true
		}
		for _, r := range e.Requires {
			requires[r.Name] = true
		}
	}
	return Addon{
		Name: l.Name, Ref: RefTo(l.Raw), Groups: slices.Sorted(maps.Keys(groups)),
		Requires: slices.Sorted(maps.Keys(requires)),
	}
}
