package channel

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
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
)

// Edit changes one entry. It says what should hold afterwards, so making it
// twice is the same as making it once, and edits by writers that did not see
// each other can be made in either order.
type Edit struct {
	Op      Op     `json:"op"`
	Addon   string `json:"addon"`
	Version string `json:"version"`
	// Entry is what to add. An entry that is there already keeps its range,
	// yank and rollout.
	Entry *Entry `json:"entry,omitempty"`
	// Fit is the new range.
	Fit *Fit `json:"fit,omitempty"`
	// Reason is why the version is yanked.
	Reason string `json:"reason,omitempty"`
	// Percent is the share of clusters to roll out to.
	Percent int `json:"percent,omitempty"`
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
	edited, changed := map[string]map[string]Entry{}, map[string]bool{}
	var events []Event
	for _, edit := range edits {
		entries, ok := edited[edit.Addon]
		if !ok {
			var err error
			if entries, err = c.editable(edit.Addon); err != nil {
				return nil, nil, err
			}
			edited[edit.Addon] = entries
		}
		event, err := edit.apply(entries)
		if err != nil {
			return nil, nil, err
		}
		if event != nil {
			events, changed[edit.Addon] = append(events, *event), true
		}
	}

	index := *c.Index
	index.Addons = slices.DeleteFunc(append([]Addon{}, index.Addons...), func(a Addon) bool { return changed[a.Name] })
	next := &Channel{Head: c.Head, Index: &index, Lists: map[string]*EntryList{}}
	maps.Copy(next.Lists, c.Lists)
	for name := range changed {
		delete(next.Lists, name)
		if len(edited[name]) == 0 {
			continue
		}
		list, err := newEntryList(name, edited[name])
		if err != nil {
			return nil, nil, err
		}
		next.Lists[name] = list
		index.Addons = append(index.Addons, list.line())
	}
	slices.SortFunc(index.Addons, func(a, b Addon) int { return strings.Compare(a.Name, b.Name) })
	var err error
	index.Raw, err = document.Marshal(&index)
	return next, events, err
}

func (c *Channel) editable(addon string) (map[string]Entry, error) {
	if err := bundle.CheckName(addon); err != nil {
		return nil, err
	}
	list := c.Lists[addon]
	if list == nil {
		if c.Index.Addon(addon) != nil {
			return nil, fmt.Errorf("the entries of %s are %w", addon, ErrNotLoaded)
		}
		return map[string]Entry{}, nil
	}
	if err := document.CheckRewritable(list.Raw, "entry list of "+addon, new(EntryList)); err != nil {
		return nil, err
	}
	entries := make(map[string]Entry, len(list.Entries))
	for _, e := range list.Entries {
		if unknown := e.Unknown(); len(unknown) > 0 {
			return nil, fmt.Errorf("%s@%s depends on the field %q, which this release does not know: %w", addon, e.Version, unknown[0], ErrNewer)
		}
		entries[e.Version] = e
	}
	return entries, nil
}

// apply returns no event where the edit already holds.
func (edit Edit) apply(entries map[string]Entry) (*Event, error) {
	old, present := entries[edit.Version]
	e, event := old, &Event{Op: string(edit.Op), Addon: edit.Addon, Version: edit.Version}
	switch {
	case edit.Op == OpAdd && edit.Entry != nil && edit.Entry.Version == edit.Version:
		if present && old.Ref != edit.Entry.Ref {
			return nil, fmt.Errorf("%w: %s@%s is in the channel as %s, and a version never changes", ErrConflict, edit.Addon, edit.Version, old.Digest)
		}
		if !present {
			e = *edit.Entry
		}
		if e.Rollout != nil {
			event.Detail = fmt.Sprintf("%d%%", *e.Rollout)
		}
	case edit.Op == OpRemove && !present:
		return nil, nil
	case edit.Op == OpRemove:
		delete(entries, edit.Version)
		return event, nil
	case !present:
		return nil, fmt.Errorf("%w: %s@%s is not in the channel", ErrConflict, edit.Addon, edit.Version)
	case edit.Op == OpYank:
		e.Yanked, event.Detail = &Yank{Reason: edit.Reason}, edit.Reason
	case edit.Op == OpUnyank:
		e.Yanked = nil
	case edit.Op == OpRollout:
		e.Rollout, event.Detail = Share(edit.Percent), fmt.Sprintf("%d%%", edit.Percent)
	case edit.Op == OpRange && edit.Fit != nil:
		if !e.Equal(*edit.Fit) {
			e.Fit = *edit.Fit
		}
		event.Detail = e.Kubernetes.String()
	default:
		return nil, fmt.Errorf("edit %q of %s is not one that this release can make: %w", edit.Op, edit.Addon, ErrNewer)
	}
	if reflect.DeepEqual(e, old) {
		return nil, nil
	}
	entries[edit.Version] = e
	return event, e.Check()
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
	return f.Kubernetes.Equal(o.Kubernetes) && f.Declared == o.Declared &&
		slices.EqualFunc(f.Limits, o.Limits, func(a, b kube.Limit) bool { return a.String() == b.String() })
}

func newEntryList(name string, entries map[string]Entry) (*EntryList, error) {
	list := &EntryList{APIVersion: document.APIVersion, Kind: "EntryList", Name: name, Entries: slices.Collect(maps.Values(entries))}
	slices.SortFunc(list.Entries, func(a, b Entry) int { return bundle.CompareVersions(b.Version, a.Version) })
	var err error
	list.Raw, err = document.Marshal(list)
	return list, err
}

// line sums the list up for the index.
func (l *EntryList) line() Addon {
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
	return Addon{Name: l.Name, Ref: RefTo(l.Raw), Groups: slices.Sorted(maps.Keys(groups)), Requires: slices.Sorted(maps.Keys(requires))}
}
