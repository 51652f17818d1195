package web

import (
	"slices"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// setGrid shows where each version fits, and where it is the one that is picked.
func (p *addonPage) setGrid(ch *channel.Channel, all bool) {
	p.Grid = grid{Label: "Where each version of " + p.Name + " fits", Corner: "Version", Columns: routes.Minors(ch)}
	picks := map[kube.Version]*channel.Entry{}
	for _, minor := range p.Grid.Columns {
		picks[minor] = p.Cluster.on(minor).pick(ch, p.Name)
	}
	for i, v := range p.Versions {
		picked := slices.ContainsFunc(p.Grid.Columns, func(minor kube.Version) bool { return v.has(picks[minor]) })
		if !all && i >= versionsShown && !v.has(p.Entry) && !picked {
			p.AllVersions = p.Cluster.link(p.Address, "version", p.Version.Name(), "versions", "all") + "#versions"
			continue
		}
		fits := v.Kubernetes()
		// The row's own link keeps the visitor's Kubernetes version where that fits.
		asked := cluster{ID: p.Cluster.ID}
		if fits.Contains(p.Cluster.Kubernetes) {
			asked = p.Cluster
		}
		r := row{
			Name: v.Name(), Link: asked.link(p.Address, "version", v.Name()),
			Current: v.has(p.Entry), Description: fits.String(), Badges: v.Badges(),
		}
		switch {
		case v.Yanked() != nil:
			r.Description = v.Yanked().Reason
		case v[0].Halt != nil:
			r.Description = v[0].Halt.Reason
		case fits.Equal(kube.Any()):
			r.Description = "any Kubernetes"
		}
		r.Bars = bars(p.Grid.Columns, func(minor kube.Version) cell {
			link := p.Cluster.on(minor).link(p.Address, "version", v.Name())
			switch {
			case v.has(picks[minor]):
				return cell{"picked", link, "new"}
			case !fits.Overlaps(minor):
				return cell{Tone: "none"}
			case v.Yanked() != nil:
				return cell{"yanked", link, "yanked"}
			case !fits.Contains(minor):
				return cell{"partly", link, "old"}
			case !v[0].OfferedTo(p.Name, p.Cluster.ID):
				return cell{"fits", link, "rollout"}
			}
			return cell{"fits", link, "old"}
		})
		p.Grid.Rows = append(p.Grid.Rows, r)
	}
}
