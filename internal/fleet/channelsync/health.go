package channelsync

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/plural"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// health is how a version is doing on the clusters that its rollout includes.
type health struct {
	asked   bool
	healthy int
	// failed and pending name clusters, each with its reason. A pending one may yet turn out healthy.
	failed, pending []string
}

func (h health) String() string {
	var parts []string
	if h.healthy > 0 {
		parts = append(parts, "healthy on "+plural.Count(h.healthy, "cluster"))
	}
	if len(h.failed) > 0 {
		parts = append(parts, "failed on "+some(h.failed))
	}
	if len(h.pending) > 0 {
		parts = append(parts, "waiting for "+some(h.pending))
	}
	switch {
	case !h.asked:
		return "no fleet was named, so only time counts"
	case len(parts) == 0:
		return "no known cluster is in this step"
	}
	return strings.Join(parts, "; ")
}

// some counts clusters and names the first few, within the size of a yank's reason.
func some(clusters []string) string {
	const shown = 3
	text := plural.Count(len(clusters), "cluster") + ": " + strings.Join(clusters[:min(len(clusters), shown)], ", ")
	if len(clusters) > shown {
		text += ", ..."
	}
	return text
}

func describe(c fleet.Cluster, reason string) string {
	return strings.Join(strings.Fields(fmt.Sprintf("%.24s (%.56s)", c.Name, reason)), " ")
}

func (p *planner) healthOf(ref publish.Ref, e *channel.Entry) (health, error) {
	if p.clusters == nil {
		return health{}, nil
	}
	clusters, err := p.clusters()
	h := health{asked: true}
	for _, c := range clusters {
		i := slices.IndexFunc(c.Addons, func(in fleet.Install) bool { return in.Addon == ref.Addon })
		if i >= 0 && c.Addons[i].Channel == p.spec.Name {
			p.count(&h, ref, e, c, c.Addons[i])
		} else if c.Unknown != "" && len(c.Addons) == 0 && mayInclude(e, ref.Addon, c) { // it may run anything
			h.pending = append(h.pending, describe(c, c.Unknown))
		}
	}
	return h, err
}

// count adds a cluster that takes the add-on from this channel.
func (p *planner) count(h *health, ref publish.Ref, e *channel.Entry, c fleet.Cluster, in fleet.Install) {
	runs := bundle.BaseVersion(in.Version) == ref.Version
	switch {
	case bundle.BaseVersion(in.FailedVersion) == ref.Version, runs && in.Health == fleet.Failed:
		h.failed = append(h.failed, describe(c, cmp.Or(in.Reason, "failed")))
	case runs && in.Health == fleet.Healthy && c.Unknown == "":
		h.healthy++
	case runs:
		h.pending = append(h.pending, describe(c, cmp.Or(c.Unknown, in.Reason, string(in.Health))))
	case !in.Held && mayInclude(e, ref.Addon, c) && p.wouldPick(ref, c, in):
		h.pending = append(h.pending, describe(c, cmp.Or(c.Unknown, "has not reported this version")))
	}
}

// mayInclude is true of a cluster whose id could not be read.
func mayInclude(e *channel.Entry, addon string, c fleet.Cluster) bool {
	return c.ID == "" || e.OfferedTo(addon, c.ID)
}

// wouldPick reports whether a cluster inside the rollout is due to move to the
// version, which its Kubernetes version, its range or a newer version may rule out.
func (p *planner) wouldPick(ref publish.Ref, c fleet.Cluster, in fleet.Install) bool {
	if in.Version != "" && bundle.CompareVersions(bundle.BaseVersion(in.Version), ref.Version) > 0 {
		return false
	}
	version, err := kube.ParseVersion(c.Kubernetes)
	if err != nil || c.ID == "" {
		return true
	}
	resolution, err := channel.Resolve(p.base, channel.Query{
		Addons: []bundle.Requirement{{Name: ref.Addon, Version: in.Range}}, Kubernetes: version, Cluster: c.ID,
		Installed: map[string]string{ref.Addon: in.Version},
	})
	return err == nil && slices.ContainsFunc(resolution.Addons, func(pick channel.Pick) bool {
		return pick.Name == ref.Addon && bundle.BaseVersion(pick.Version) == ref.Version
	})
}
