package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

const (
	// An add-on's page has much to show without the fleet, so it waits less.
	fleetTimeout    = 15 * time.Second
	progressTimeout = 2 * time.Second
	clustersShown   = 200
)

// following is the part of a fleet that follows one channel.
type following struct {
	fleet.Source
	channel string
}

func (f following) Summary(ctx context.Context) (*fleet.Summary, error) {
	summary, err := f.Source.Summary(ctx)
	if err != nil {
		return nil, err
	}
	summary.Counts = slices.DeleteFunc(summary.Counts, func(c fleet.Count) bool { return c.Channel != f.channel })
	return summary, nil
}

func (f following) Clusters(ctx context.Context, addon string) ([]fleet.Cluster, error) {
	clusters, err := f.Source.Clusters(ctx, addon)
	for i, c := range clusters {
		clusters[i].Addons = slices.DeleteFunc(c.Addons, func(i fleet.Install) bool { return i.Channel != f.channel })
	}
	return clusters, err
}

func (s *site) fleetStatus(
	ctx context.Context, ch *channel.Channel, only bundle.Requirement, timeout time.Duration,
) (*fleet.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	load := func(context.Context, string, ...string) (*channel.Channel, error) { return ch, nil }
	status, err := fleet.NewStatus(ctx, following{s.opts.Fleet, ch.Head.Channel}, load, only)
	if err != nil {
		s.log.Warn("a page cannot read the fleet", "error", err)
		return nil, &problem{http.StatusBadGateway, "Prometheus did not answer. The server's log has the cause."}
	}
	return status, nil
}

// installs is a row of the table of who runs what.
type installs struct {
	fleet.VersionStatus
	// Link leads to the version, if the channel has it, and List to its clusters.
	Link, List string
	Badges     []badge
}

func installsOf(f *frame, v fleet.VersionStatus) installs {
	row := installs{VersionStatus: v}
	if f.Channel.Index.Addon(v.Addon) != nil {
		row.List = withQuery(f.Home()+"/fleet", "addon", v.Addon, "version", v.Version)
	}
	if variants := version(f.Channel.Variants(v.Addon, v.Version)); len(variants) > 0 {
		row.Link, row.Badges = withQuery(f.Home()+"/addons/"+v.Addon, "version", v.Version), variants.Badges()
	} else if v.Yanked != nil {
		row.Badges = []badge{{"yanked", "bad"}}
	}
	return row
}

type fleetPage struct {
	*fleet.Status
	// Only is what the visitor asked about. It has no name on the overview.
	Only bundle.Requirement
	Rows []installs
	// MoreClusters and MoreUnknown count what the lists leave out.
	MoreClusters, MoreUnknown int
}

func (s *site) fleetPage(r *http.Request, f *frame) (any, error) {
	if s.opts.Fleet == nil {
		return nil, notFound("This server knows of no fleet. Start it with --prometheus.")
	}
	f.Title, f.Section = "Fleet", "fleet"
	p := &fleetPage{Only: bundle.Requirement{Name: r.FormValue("addon"), Version: r.FormValue("version")}}
	if p.Only.Name != "" && f.Channel.Index.Addon(p.Only.Name) == nil {
		return nil, noAddon(f.Channel.Channel, p.Only.Name)
	}
	_, err := bundle.ParseConstraint(p.Only.Version)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	if p.Status, err = s.fleetStatus(r.Context(), f.Channel.Channel, p.Only, fleetTimeout); err != nil {
		return nil, err
	}
	for _, v := range p.Versions {
		p.Rows = append(p.Rows, installsOf(f, v))
	}
	urgency := []fleet.Health{fleet.Failed, fleet.Unknown, fleet.Progressing, fleet.Healthy}
	slices.SortStableFunc(p.Clusters, func(a, b fleet.ClusterStatus) int {
		return cmp.Compare(slices.Index(urgency, a.Health), slices.Index(urgency, b.Health))
	})
	p.MoreClusters, p.MoreUnknown = max(len(p.Clusters)-clustersShown, 0), max(len(p.Unknown)-clustersShown, 0)
	p.Clusters, p.Unknown = p.Clusters[:len(p.Clusters)-p.MoreClusters], p.Unknown[:len(p.Unknown)-p.MoreUnknown]
	return p, nil
}

func healthTone(h fleet.Health) string {
	tones := map[fleet.Health]string{fleet.Healthy: "good", fleet.Progressing: "warn", fleet.Failed: "bad"}
	return cmp.Or(tones[h], "plain")
}

// progress is one add-on in the fleet.
type progress struct {
	Rows []installs
	// Total counts the clusters that have the add-on from this channel.
	Total    int
	Rollouts []rolloutProgress
	// Unread says why nothing else is set.
	Unread string
}

type rolloutProgress struct {
	installs
	Entry *channel.Entry
}

// progressOf returns nil if the server knows of no fleet.
func (s *site) progressOf(ctx context.Context, f *frame, page *addonPage) *progress {
	if s.opts.Fleet == nil {
		return nil
	}
	status, err := s.fleetStatus(ctx, f.Channel.Channel, bundle.Requirement{}, progressTimeout)
	if err != nil {
		return &progress{Unread: err.Error()}
	}
	p := &progress{}
	for _, v := range status.Versions {
		if v.Addon == page.Name {
			p.Rows = append(p.Rows, installsOf(f, v))
			p.Total += v.Clusters()
		}
	}
	for _, v := range page.Versions {
		if v[0].Rollout == nil || v.Yanked() != nil {
			continue
		}
		rollout := rolloutProgress{Entry: &v[0]}
		rollout.Version = v.Name()
		if i := slices.IndexFunc(p.Rows, func(row installs) bool { return row.Version == v.Name() }); i >= 0 {
			rollout.installs = p.Rows[i]
		}
		p.Rollouts = append(p.Rollouts, rollout)
	}
	return p
}
