package channel

import (
	"fmt"
	"reflect"
	"slices"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
)

// editor makes edits to a copy of a channel's entries.
type editor struct {
	channel *Channel
	// entries holds the add-ons that an edit has named, by add-on and version.
	entries   map[string]map[string]Entry
	changed   map[string]bool
	withdrawn Withdrawals
	events    []Event
}

func (ed *editor) apply(edit Edit) error {
	if err := ed.open(edit.Addon); err != nil {
		return err
	}
	switch {
	case edit.Op == OpAdd && edit.Entry != nil && edit.Entry.Version == edit.Version:
		return ed.add(edit)
	case edit.Op == OpRemove:
		ed.remove(edit)
		return nil
	case edit.Op == OpYank:
		return ed.yank(edit)
	case edit.Op == OpUnyank:
		return ed.unyank(edit)
	case edit.Op == OpPurge:
		return ed.purge(edit)
	case edit.Op == OpRollout:
		return ed.rollout(edit)
	case edit.Op == OpRange && edit.Fit != nil:
		return ed.setRange(edit)
	}
	return fmt.Errorf("edit %q of %s is not one that this release can make: %w", edit.Op, edit.Addon, ErrNewer)
}

// open copies an add-on's entries, unless rewriting them would lose something.
func (ed *editor) open(addon string) error {
	if ed.entries[addon] != nil {
		return nil
	}
	if err := bundle.CheckName(addon); err != nil {
		return err
	}
	ed.entries[addon] = map[string]Entry{}
	list := ed.channel.Lists[addon]
	if list == nil {
		if ed.channel.Index.Addon(addon) != nil {
			return fmt.Errorf("the entries of %s are %w", addon, ErrNotLoaded)
		}
		return nil
	}
	if err := document.CheckRewritable(list.Raw, "entry list of "+addon, new(EntryList)); err != nil {
		return err
	}
	for _, e := range list.Entries {
		if unknown := e.unknownFields(); len(unknown) > 0 {
			return fmt.Errorf("%s@%s depends on the field %q, which this release does not know: %w",
				addon, e.Version, unknown[0], ErrNewer)
		}
		ed.entries[addon][e.Version] = e
	}
	return nil
}

// selected returns the entries that an edit names, oldest first.
func (ed *editor) selected(edit Edit) []Entry {
	entries := ed.entries[edit.Addon]
	if e, found := entries[edit.Version]; found && !edit.AllBuilds {
		return []Entry{e}
	}
	var selected []Entry
	for version, e := range entries {
		if selects(edit.Version, edit.AllBuilds, version) {
			selected = append(selected, e)
		}
	}
	slices.SortFunc(selected, func(a, b Entry) int { return bundle.CompareVersions(a.Version, b.Version) })
	return selected
}

// put stores an entry, and records an event if that makes a difference.
func (ed *editor) put(edit Edit, e Entry, detail string) error {
	if reflect.DeepEqual(e, ed.entries[edit.Addon][e.Version]) {
		return nil
	}
	ed.entries[edit.Addon][e.Version] = e
	ed.changed[edit.Addon] = true
	ed.record(edit, e.Version, detail)
	return e.Check()
}

// record adds an event, once for all the variants of a version.
func (ed *editor) record(edit Edit, version, detail string) {
	if edit.Op == OpAdd || version != edit.Version {
		version = bundle.BaseVersion(version)
	}
	event := Event{Op: string(edit.Op), Addon: edit.Addon, Version: version, Detail: detail}
	if n := len(ed.events); n == 0 || !reflect.DeepEqual(ed.events[n-1], event) {
		ed.events = append(ed.events, event)
	}
}

// setWithdrawn records an event only if the edit has had none since the count was before.
func (ed *editor) setWithdrawn(edit Edit, withdrawn Withdrawals, before int) {
	if !slices.Equal(withdrawn, ed.withdrawn) && len(ed.events) == before {
		ed.record(edit, edit.Version, edit.Reason)
	}
	ed.withdrawn = withdrawn
}

func (ed *editor) add(edit Edit) error {
	if old, present := ed.entries[edit.Addon][edit.Version]; present {
		if old.Ref != edit.Entry.Ref {
			return edit.conflict("is in the channel as %s, and a version never changes", old.Digest)
		}
		return nil
	}
	e, detail := *edit.Entry, ""
	if e.Rollout != nil {
		detail = fmt.Sprintf("%d%%", *e.Rollout)
	}
	if w := ed.withdrawn.Find(edit.Addon, edit.Version); w != nil {
		if w.Purged {
			return edit.conflict("was purged, and its number is never used again")
		}
		e.Yanked, detail = new(w.Yank), "yanked"
	}
	return ed.put(edit, e, detail)
}

func (ed *editor) remove(edit Edit) {
	for _, e := range ed.selected(edit) {
		covering := ed.withdrawn.Find(edit.Addon, e.Version)
		if e.Yanked != nil && (covering == nil || !covering.Purged && covering.Yank != *e.Yanked) {
			ed.withdrawn = ed.withdrawn.With(Withdrawal{Addon: edit.Addon, Version: e.Version, Yank: *e.Yanked})
		}
		delete(ed.entries[edit.Addon], e.Version)
		ed.changed[edit.Addon] = true
		ed.record(edit, e.Version, edit.Reason)
	}
}

// yank never conflicts: if another writer removed the version first, the yank
// waits for its return.
func (ed *editor) yank(edit Edit) error {
	before, selected, w := len(ed.events), ed.selected(edit), edit.withdrawal()
	for _, e := range selected {
		if edit.FromSpec && e.Yanked != nil && !e.Yanked.FromSpec {
			continue
		}
		e.Yanked = new(w.Yank)
		if err := ed.put(edit, e, edit.Reason); err != nil {
			return err
		}
	}
	if edit.AllBuilds || len(selected) == 0 {
		ed.setWithdrawn(edit, ed.withdrawn.With(w), before)
	}
	return checkVersion(edit.Version)
}

func (ed *editor) unyank(edit Edit) error {
	if w := ed.withdrawn.Find(edit.Addon, edit.Version); w != nil && w.Purged && len(ed.selected(edit)) == 0 {
		return edit.conflict("was purged, which cannot be undone")
	}
	before := len(ed.events)
	for _, e := range ed.selected(edit) {
		if e.Yanked == nil || edit.FromSpec && !e.Yanked.FromSpec {
			continue
		}
		e.Yanked = nil
		if err := ed.put(edit, e, ""); err != nil {
			return err
		}
	}
	lifted := func(w Withdrawal) bool {
		narrower := edit.AllBuilds || !w.AllBuilds
		return narrower && !w.Purged && (w.FromSpec || !edit.FromSpec) && edit.withdrawal().Covers(w.Addon, w.Version)
	}
	ed.setWithdrawn(edit, slices.DeleteFunc(slices.Clone(ed.withdrawn), lifted), before)
	return nil
}

func (ed *editor) purge(edit Edit) error {
	before, was, w := len(ed.events), ed.withdrawn, edit.withdrawal()
	w.Purged = true
	ed.remove(edit)
	ed.withdrawn = was // the purge covers whatever remove has recorded
	ed.setWithdrawn(edit, was.With(w), before)
	return checkVersion(edit.Version)
}

func (ed *editor) rollout(edit Edit) error {
	selected := ed.selected(edit)
	if len(selected) == 0 {
		return edit.conflict("is not in the channel")
	}
	for _, e := range selected {
		if edit.Expect != nil && e.Percent() != *edit.Expect && e.Percent() != edit.Percent {
			return edit.conflict("was expected at %d%%, but %s", *edit.Expect, e.Explain(NotRolledOut))
		}
		detail := fmt.Sprintf("%d%%", edit.Percent)
		e.Rollout = Share(edit.Percent)
		if edit.Percent > 0 {
			e.Halt = nil
		} else if edit.Reason != "" {
			e.Halt, detail = &Halt{Reason: edit.Reason}, "halted: "+edit.Reason
		}
		if err := ed.put(edit, e, detail); err != nil {
			return err
		}
	}
	return nil
}

func (ed *editor) setRange(edit Edit) error {
	e, present := ed.entries[edit.Addon][edit.Version]
	if !present {
		return edit.conflict("is not in the channel")
	}
	if e.Equal(*edit.Fit) {
		return nil
	}
	e.Fit = *edit.Fit
	return ed.put(edit, e, e.Kubernetes.String())
}

func (edit Edit) withdrawal() Withdrawal {
	yank := Yank{Reason: edit.Reason, FromSpec: edit.FromSpec}
	return Withdrawal{Addon: edit.Addon, Version: edit.Version, AllBuilds: edit.AllBuilds, Yank: yank}
}

func (edit Edit) conflict(format string, args ...any) error {
	return fmt.Errorf("%w: %s@%s %s", ErrConflict, edit.Addon, edit.Version, fmt.Sprintf(format, args...))
}
