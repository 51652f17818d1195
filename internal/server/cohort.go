package server

import (
	"bundlectl.dev/pkg/channel"
)

// rollout is a version that only some clusters are offered.
type rollout struct {
	addon string
	entry *channel.Entry
}

// rolloutsByAddon returns [channelState.rollouts].
func rolloutsByAddon(ch *channel.Channel) map[string][]rollout {
	own, affecting := map[string][]rollout{}, map[string][]rollout{}
	for _, name := range ch.Names() {
		entries := ch.Entries(name)
		for i := range entries {
			if entries[i].Rollout != nil {
				own[name] = append(own[name], rollout{name, &entries[i]})
			}
		}
		affecting[""] = append(affecting[""], own[name]...)
	}
	if len(own) == 0 {
		return nil
	}
	for _, name := range ch.Names() {
		for _, required := range ch.Index.Closure([]string{name}) {
			affecting[name] = append(affecting[name], own[required]...)
		}
	}
	return affecting
}

// cohort is all that a cluster's id decides about a request for an add-on: which
// rollouts have reached it. Clusters of one cohort get the same response, so a
// fleet of any size takes two places in the cache for one rollout.
func (c *channelState) cohort(addon, cluster string) string {
	if cluster == "" {
		return ""
	}
	reached := make([]byte, 0, 32)
	for _, r := range c.rollouts[addon] {
		if r.entry.OfferedTo(r.addon, cluster) {
			reached = append(reached, 'y')
		} else {
			reached = append(reached, 'n')
		}
	}
	return string(reached)
}
