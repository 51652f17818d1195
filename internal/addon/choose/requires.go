package choose

import (
	"context"
	"fmt"
	"slices"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// checkRequirements covers what no single channel could see: requirements
// between add-ons of different sources.
func (r *resolver) checkRequirements(ctx context.Context) error {
	for _, a := range r.selection.Addons {
		for _, need := range a.Requires {
			if err := r.checkRequirement(ctx, a, need); err != nil {
				return err
			}
		}
	}
	for _, other := range r.unlisted {
		for _, need := range other.Requires {
			if chosen := r.chosen[need.Name]; chosen != nil && r.chosen[other.Name] == nil && !chosen.Meets(need) {
				r.warnf("%s, which is installed, requires %s, and %s does not meet that",
					other.Name, need, chosen.Version)
			}
		}
	}
	return nil
}

func (r *resolver) checkRequirement(ctx context.Context, a *addon.Addon, need bundle.Requirement) error {
	if slices.Contains(r.selection.Off, need.Name) {
		return r.items[need.Name].Error("enabled", fmt.Errorf("it is switched off, but %s requires it", a.Name))
	}
	record, err := r.record(ctx, need.Name)
	if err != nil {
		return err
	}
	isKept := func(kept addon.Record) bool { return kept.Name == need.Name }
	if chosen := r.chosen[need.Name]; chosen != nil {
		record = &chosen.Record
	} else if record != nil && !slices.ContainsFunc(r.selection.Kept, isKept) {
		r.selection.Kept = append(r.selection.Kept, *record)
	}
	if record != nil && !record.Meets(need) {
		return fmt.Errorf("%w: %s %s requires %s, and the cluster would have %s",
			channel.ErrNothingFits, a.Name, a.Version, need, record.Version)
	}
	return nil
}

// order puts the selection in install order.
func (r *resolver) order() error {
	var named []string
	for _, item := range r.List.Enabled() {
		named = append(named, item.Name)
	}
	order, err := addon.InstallOrder(named, r.entries)
	if err != nil {
		return err
	}
	for i, name := range order {
		r.selection.Addons[i] = r.chosen[name]
	}
	return nil
}

// checkVerified records which add-ons a signature covers, and keeps a forgotten
// key from taking that away.
func (r *resolver) checkVerified() error {
	for _, a := range r.selection.Addons {
		if a.Source != "" {
			continue
		}
		a.Verified = r.catalogs[r.origins[a.Name].Catalog].Signed
		if record := r.installed[a.Name]; r.KeepVerified && record != nil && record.Verified && !a.Verified {
			return r.items[a.Name].Error("", ErrUnverified)
		}
	}
	return nil
}

// setChannel names the selection after a channel that one of its add-ons follows.
func (r *resolver) setChannel() {
	var followed []string
	for _, a := range r.selection.Addons {
		if a.Channel != "" {
			followed = append(followed, a.Channel)
		}
	}
	if len(followed) > 0 && !slices.Contains(followed, r.selection.Channel) {
		r.selection.Channel = followed[0]
	}
}
