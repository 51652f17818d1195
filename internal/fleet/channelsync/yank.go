package channelsync

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// planYanks makes the yanks that the file asks for, and lifts those of its own
// that it no longer does.
func (p *planner) planYanks() error {
	for _, a := range p.spec.Addons {
		wanted := p.wantedYanks(a)
		events, err := p.edit(append(p.liftedYanks(a, wanted), wanted...)...)
		if err != nil {
			return err
		}
		for _, e := range events {
			step := Step{Addon: e.Addon, Version: e.Version, Action: ActionYank, Reason: e.Detail}
			if e.Op == string(channel.OpUnyank) {
				step.Action, step.Reason = ActionUnyank, "the file no longer withdraws it"
			}
			p.steps = append(p.steps, step)
		}
	}
	return nil
}

// wantedYanks returns edits of which no two name the same version.
func (p *planner) wantedYanks(a Addon) []channel.Edit {
	var all []channel.Edit
	for _, y := range a.Yank {
		edit := channel.Edit{Op: channel.OpYank, Addon: a.Name, AllBuilds: true, Reason: y.Reason, FromSpec: true}
		named, _ := bundle.ParseConstraint(y.Version) // checked by Load
		if version, exact := named.Exact(); exact {   // it need not be in either channel yet
			edit.Version, edit.AllBuilds = version, !strings.Contains(version, "+")
			all = append(all, edit)
			continue
		}
		ref := publish.Ref{Addon: a.Name, Version: y.Version}
		all = slices.Concat(all, publish.Expand(p.base, ref, edit), publish.Expand(p.source, ref, edit))
	}
	for _, version := range p.aboveRange(a) {
		reason := fmt.Sprintf("above the range %s that channel %s follows", a.allowed, p.spec.Name)
		all = append(all,
			channel.Edit{Op: channel.OpYank, Addon: a.Name, Version: version, Reason: reason, FromSpec: true})
	}
	var wanted []channel.Edit
	for _, allBuilds := range []bool{true, false} {
		for _, edit := range all {
			if edit.AllBuilds == allBuilds && !covers(wanted, edit.Version) {
				wanted = append(wanted, edit)
			}
		}
	}
	return wanted
}

func covers(yanks []channel.Edit, version string) bool {
	return slices.ContainsFunc(yanks, func(y channel.Edit) bool {
		return channel.Withdrawal{Version: y.Version, AllBuilds: y.AllBuilds}.Covers("", version)
	})
}

var versionInRange = regexp.MustCompile(`\d+(\.\d+){0,2}`)

// aboveRange returns the channel's versions that are newer than any in the add-on's range.
func (p *planner) aboveRange(a Addon) []string {
	// The range's own bounds stand in for versions that neither channel has.
	known := slices.Concat(versionsOf(p.base, a.Name), versionsOf(p.source, a.Name), []string{"0.0.0"})
	for _, text := range versionInRange.FindAllString(a.Version, -1) {
		if version, err := bundle.NormalizeVersion(text); err == nil {
			known = append(known, version)
		}
	}
	known = slices.DeleteFunc(known, func(version string) bool { return !a.allowed.Allows(version) })
	if len(known) == 0 {
		return nil
	}
	newest := slices.MaxFunc(known, bundle.CompareVersions)
	return slices.DeleteFunc(versionsOf(p.base, a.Name), func(version string) bool {
		return bundle.CompareVersions(version, newest) <= 0
	})
}

// liftedYanks leaves those outside the range: when it moves past a version that
// was yanked, clusters must not fall back on that.
func (p *planner) liftedYanks(a Addon, wanted []channel.Edit) (edits []channel.Edit) {
	lift := func(version string, allBuilds bool) {
		if a.allowed.Allows(version) && !covers(wanted, version) && !p.base.Purged(a.Name, version) {
			edits = append(edits, channel.Edit{
				Op: channel.OpUnyank, Addon: a.Name, Version: version, AllBuilds: allBuilds, FromSpec: true,
			})
		}
	}
	for _, w := range p.base.Index.Withdrawn {
		if w.Addon == a.Name && w.FromSpec {
			lift(w.Version, w.AllBuilds)
		}
	}
	for _, version := range versionsOf(p.base, a.Name) {
		if yank := p.base.YankOf(a.Name, version); yank != nil && yank.FromSpec {
			lift(version, false)
		}
	}
	return edits
}
