package channel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
)

// Yank says why a version was withdrawn.
type Yank struct {
	Reason string `json:"reason"`
	// FromSpec marks a yank that a ChannelSpec asked for, and may therefore lift.
	FromSpec bool `json:"fromSpec,omitempty"`
}

// Halt says why a rollout was stopped.
type Halt struct {
	Reason string `json:"reason"`
}

// Withdrawal is a yank that does not depend on an entry. It also holds for a
// version that was removed, and for a build that is added later.
type Withdrawal struct {
	Addon   string `json:"addon"`
	Version string `json:"version"`
	// AllBuilds extends it from 1.2.3 to 1.2.3+1 and every other build.
	AllBuilds bool `json:"allBuilds,omitempty"`
	Yank
	// Purged marks a version whose content was deleted. It can never return.
	Purged bool `json:"purged,omitempty"`
}

// Covers reports whether the withdrawal applies to a version.
func (w Withdrawal) Covers(addon, version string) bool {
	return addon == w.Addon && selects(w.Version, w.AllBuilds, version)
}

// selects reports whether a version that someone named means this one too.
func selects(named string, allBuilds bool, version string) bool {
	if allBuilds {
		version, _, _ = strings.Cut(version, "+")
	}
	return version == named || bundle.BaseVersion(version) == named
}

// Withdrawals is a set of withdrawals, sorted by add-on and version.
type Withdrawals []Withdrawal

// Find returns the withdrawal that covers a version, or nil. Of several, a purge
// comes first, and then a yank that no ChannelSpec may lift.
func (all Withdrawals) Find(addon, version string) *Withdrawal {
	var found *Withdrawal
	for i := range all {
		w := &all[i]
		switch {
		case !w.Covers(addon, version):
		case w.Purged:
			return w
		case found == nil || found.FromSpec:
			found = w
		}
	}
	return found
}

// With returns the set with w in it. A purge is never replaced, and a yank made
// by hand is not replaced by one from a ChannelSpec.
func (all Withdrawals) With(w Withdrawal) Withdrawals {
	i, found := slices.BinarySearchFunc(all, w, compareWithdrawals)
	if !found {
		return slices.Insert(slices.Clone(all), i, w)
	}
	if all[i].Purged || w.FromSpec && !all[i].FromSpec {
		return all
	}
	all = slices.Clone(all)
	all[i] = w
	return all
}

func compareWithdrawals(a, b Withdrawal) int {
	order := cmp.Or(strings.Compare(a.Addon, b.Addon), bundle.CompareVersions(a.Version, b.Version))
	switch {
	case order != 0 || a.AllBuilds == b.AllBuilds:
		return order
	case a.AllBuilds:
		return 1
	}
	return -1
}

func (all Withdrawals) check() error {
	for _, w := range all {
		if err := errors.Join(bundle.CheckName(w.Addon), checkVersion(w.Version)); err != nil {
			return fmt.Errorf("a withdrawn version: %w", err)
		}
	}
	if !slices.IsSortedFunc(all, compareWithdrawals) {
		return errors.New("the withdrawn versions are out of order")
	}
	return nil
}

// YankOf returns why a version is yanked, or nil if it is not. It also answers
// for a version that was removed after its yank, or purged. The add-on's list
// must be loaded.
func (c *Channel) YankOf(addon, version string) *Yank {
	if variants := c.Variants(addon, version); len(variants) > 0 {
		return variants[0].Yanked
	}
	if w := c.Index.Withdrawn.Find(addon, version); w != nil {
		return &w.Yank
	}
	return nil
}

// Purged reports whether a version's content was deleted for good.
func (c *Channel) Purged(addon, version string) bool {
	w := c.Index.Withdrawn.Find(addon, version)
	return w != nil && w.Purged
}
