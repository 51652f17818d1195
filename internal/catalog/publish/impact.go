package publish

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// Move is a change in what some clusters get. Clusters inside an unfinished
// rollout are not counted.
type Move struct {
	Addon string `json:"addon"`
	// Kubernetes lists the minors, which follow one another.
	Kubernetes []string `json:"kubernetes"`
	// From and To are versions, or empty where nothing fits.
	From string `json:"from"`
	To   string `json:"to"`
}

// reach returns the add-ons whose picks edits may change, and those whose
// entries it takes to work that out.
func reach(index *channel.Index, edits []channel.Edit) (affected, needed []string) {
	affected = withDependants(index, editedAddons(edits))
	needed = slices.Clone(affected)
	for _, edit := range edits {
		if edit.Entry != nil {
			for _, r := range edit.Entry.Requires {
				needed = append(needed, r.Name)
			}
		}
	}
	return affected, index.Closure(needed)
}

// withDependants returns addons and all that may require them, directly or not.
func withDependants(index *channel.Index, addons []string) []string {
	dependants := map[string][]string{}
	for _, a := range index.Addons {
		for _, required := range a.Requires {
			dependants[required] = append(dependants[required], a.Name)
		}
	}
	seen := map[string]bool{}
	for queue := slices.Clone(addons); len(queue) > 0; queue = queue[1:] {
		if !seen[queue[0]] {
			seen[queue[0]] = true
			queue = append(queue, dependants[queue[0]]...)
		}
	}
	return slices.Sorted(maps.Keys(seen))
}

func moves(before, after *channel.Channel, addons []string) []Move {
	moves := []Move{}
	for _, addon := range addons {
		var run *Move
		for _, minor := range routes.Minors(after) {
			from, to := versionFor(before, addon, minor), versionFor(after, addon, minor)
			switch {
			case from == to:
				run = nil
			case run != nil && run.From == from && run.To == to:
				run.Kubernetes = append(run.Kubernetes, minor.String())
			default:
				moves = append(moves, Move{addon, []string{minor.String()}, from, to})
				run = &moves[len(moves)-1]
			}
		}
	}
	return moves
}

// versionFor returns what a minor gets, as people call it, or "" where nothing fits.
func versionFor(ch *channel.Channel, addon string, minor kube.Version) string {
	pick, _ := routes.PickFor(ch, addon, minor)
	return bundle.BaseVersion(pick.Version)
}

// unmet explains the requirements that a change leaves unmet. It is broken to
// take a requirement from a version that had it, or to add a version whose
// requirements are met nowhere. A new version whose requirements merely run on
// fewer minors than it does is common, and only partial.
func unmet(before, after *channel.Channel, addons []string, events []channel.Event) (broken, partial []Uninstallable) {
	onlyAdds := !slices.ContainsFunc(events, func(e channel.Event) bool { return e.Op != string(channel.OpAdd) })
	before, after = RolledOut(before), RolledOut(after)
	for _, addon := range addons {
		for _, e := range after.Entries(addon) {
			if len(e.Requires) == 0 || e.Yanked != nil {
				continue
			}
			old := before.Entry(addon, e.Version)
			if old != nil && onlyAdds { // more choice takes nothing away
				continue
			}
			var lost, never kube.Range
			var met bool
			var cause error
			for _, minor := range routes.Minors(after) {
				if !e.OfferedOn(minor) {
					continue
				}
				span, _ := kube.ParseRange(minor.String() + ".x")
				switch err := installable(after, addon, e.Version, minor); {
				case err == nil:
					met = true
				case old == nil || old.Yanked != nil:
					never, cause = never.Union(span), err
				case installable(before, addon, e.Version, minor) == nil:
					lost, cause = lost.Union(span), err
				}
			}
			if cause == nil {
				continue
			}
			text := fmt.Sprintf("%s@%s cannot be installed on Kubernetes %s: %s",
				addon, e.Version, lost.Union(never), reasons(cause))
			found := Uninstallable{Ref: e.Pick(addon).String(), Channel: after.Head.Channel, Reason: text}
			if met && lost.IsEmpty() {
				partial = append(partial, found)
			} else {
				broken = append(broken, found)
			}
		}
	}
	return broken, partial
}

func installable(ch *channel.Channel, addon, version string, minor kube.Version) error {
	_, err := channel.Resolve(ch,
		channel.Query{Addons: []bundle.Requirement{{Name: addon, Version: version}}, Kubernetes: minor})
	return err
}

func reasons(err error) string {
	if noFit, ok := errors.AsType[*channel.NoFitError](err); ok && len(noFit.Explain().Reasons) > 0 {
		return strings.Join(noFit.Explain().Reasons, "; ")
	}
	return err.Error()
}

// RolledOut returns ch as it will be once every rollout has finished.
func RolledOut(ch *channel.Channel) *channel.Channel {
	next := &channel.Channel{Head: ch.Head, Index: ch.Index, Lists: maps.Clone(ch.Lists)}
	for name, list := range ch.Lists {
		if slices.ContainsFunc(list.Entries, func(e channel.Entry) bool { return e.Rollout != nil }) {
			finished := &channel.EntryList{Name: name, Entries: slices.Clone(list.Entries)}
			for i := range finished.Entries {
				finished.Entries[i].Rollout = nil
			}
			next.Lists[name] = finished
		}
	}
	return next
}
