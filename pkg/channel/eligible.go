package channel

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"bundlectl.dev/pkg/bundle"
)

// Obstacles is a set of reasons why a channel withholds a version from a cluster,
// whatever Kubernetes version that runs.
type Obstacles uint8

const (
	// Yanked is a version that the publisher withdrew.
	Yanked Obstacles = 1 << iota
	// NotRolledOut is a version whose rollout does not include the cluster.
	NotRolledOut
	// Unreadable is a version that only a newer release understands.
	Unreadable
)

// Eligible reports whether a cluster may be given this version of addon. With no
// cluster id, that is whether every cluster may.
func (e *Entry) Eligible(addon, cluster string) bool { return e.Obstacles(addon, cluster) == 0 }

// Obstacles returns all that keeps the entry from being [Entry.Eligible].
func (e *Entry) Obstacles(addon, cluster string) Obstacles {
	return e.obstacles(addon, cluster, func(versions string) error {
		_, err := bundle.ParseConstraint(versions)
		return err
	})
}

// obstacles takes the parser of ranges, so that the solver can bring its cache.
func (e *Entry) obstacles(addon, cluster string, parse func(string) error) Obstacles {
	var found Obstacles
	if e.Yanked != nil {
		found |= Yanked
	}
	if !e.OfferedTo(addon, cluster) {
		found |= NotRolledOut
	}
	unparsed := func(r bundle.Requirement) bool { return parse(r.Version) != nil }
	if len(e.unknownFields()) > 0 || parse(e.UpgradeFrom) != nil || slices.ContainsFunc(e.Requires, unparsed) {
		found |= Unreadable
	}
	return found
}

// Explain words the first of the entry's obstacles, to finish a sentence that
// starts with its name: `is yanked: "drops routes"`. It returns "" for none.
func (e *Entry) Explain(o Obstacles) string {
	switch {
	case o&Yanked != 0 && e.Yanked.Reason == "":
		return "is yanked"
	case o&Yanked != 0:
		return fmt.Sprintf("is yanked: %q", e.Yanked.Reason)
	case o&NotRolledOut != 0 && e.Halt != nil:
		return fmt.Sprintf("is halted: %q", e.Halt.Reason)
	case o&NotRolledOut != 0:
		return fmt.Sprintf("is rolled out to %d%% of clusters", e.Percent())
	case o&Unreadable != 0 && len(e.unknownFields()) > 0:
		return fmt.Sprintf("depends on the field %q, which this release does not know (upgrade bundlectl)",
			e.unknownFields()[0])
	case o&Unreadable != 0:
		return "has a requirement that this release cannot read (upgrade bundlectl)"
	}
	return ""
}

// Percent is the share of clusters that the entry's rollout has reached.
func (e *Entry) Percent() int {
	if e.Rollout == nil {
		return 100
	}
	return *e.Rollout
}

// OfferedTo reports whether the entry's rollout has reached a cluster. Raising
// the share never takes it from a cluster, since the bucket stays the same.
func (e *Entry) OfferedTo(addon, cluster string) bool {
	if e.Percent() >= 100 {
		return true
	}
	if cluster == "" {
		return false
	}
	// All variants share a bucket, so upgrading Kubernetes does not move a cluster in or out.
	sum := sha256.Sum256([]byte(addon + "\x00" + bundle.BaseVersion(e.Version) + "\x00" + cluster))
	return int(binary.BigEndian.Uint64(sum[:8])%100) < e.Percent()
}
