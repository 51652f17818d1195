package publish

import (
	"fmt"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func entryOf(b *bundle.Bundle, fit channel.Fit) *channel.Entry {
	c := b.Config
	return &channel.Entry{
		Version: c.Version, Ref: pickOf(b).Ref, YAMLDigest: c.YAMLDigest, Description: c.Description,
		Set: c.Objects == 0, Fit: fit, Requires: c.Requires, UpgradeFrom: c.UpgradeFrom, Serves: c.Serves, Needs: c.Needs,
	}
}

func fitOf(declared string, c kube.Compatibility) channel.Fit {
	return channel.Fit{Kubernetes: c.Effective, Declared: declared, Limits: c.Limits}
}

// effective narrows a declared range by what a bundle's objects use.
func effective(b *bundle.Bundle, declared string) (kube.Compatibility, error) {
	objects, err := b.Objects()
	if err != nil {
		return kube.Compatibility{}, fmt.Errorf("%s: %w", pickOf(b), err)
	}
	c, err := kube.Effective(declared, objects)
	if err != nil {
		return c, fmt.Errorf("%s: %w", pickOf(b), err)
	}
	return c, nil
}

func addEdit(addon string, e *channel.Entry) channel.Edit {
	return channel.Edit{Op: channel.OpAdd, Addon: addon, Version: e.Version, Entry: e}
}

func newestKubernetes() string { return kube.Minor(kube.NewestMinor()).String() }

// warnHeldBack says where adding a version again leaves it short of what was asked.
func (d *draft) warnHeldBack() {
	for _, edit := range d.change.Edits {
		old := d.base.Entry(edit.Addon, edit.Version)
		switch {
		case edit.Op != channel.OpAdd || old == nil:
		case old.Yanked != nil:
			d.warnings = append(d.warnings, staysYanked(d.name(), Ref{edit.Addon, edit.Version}, old))
		case old.Percent() != edit.Entry.Percent():
			d.warnings = append(d.warnings, fmt.Sprintf("%s stays at %d%% in %s; see \"bundlectl channel rollout\"", old.Pick(edit.Addon), old.Percent(), d.name()))
		}
	}
}

func staysYanked(name string, ref Ref, e *channel.Entry) string {
	return fmt.Sprintf("%s stays yanked in %s (%s); see \"bundlectl channel unyank\"", ref, name, e.Yanked.Reason)
}
