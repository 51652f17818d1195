package mirror

import (
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/manifest"
)

// summarize works out what the destination holds once the plan is carried out,
// for the receipt and the report.
func (r *run) summarize(p *plan) {
	r.summarizeChannels(p)
	items := map[string]receipt.Item{}
	for name, item := range p.held {
		if !r.mode.prune && r.to.hasAll(item) {
			items[name] = item
		}
	}
	tags := 0
	needed := map[digest.Digest]bool{}
	for _, j := range p.jobs() {
		if j.failure != nil {
			r.recordFailure(j, p, items)
			continue
		}
		for _, d := range j.Blobs {
			needed[d] = true
		}
		r.report.Bytes += j.bytes
		r.report.Blobs.Copied += j.blobs
		if len(j.Tags) == 0 {
			continue
		}
		j.Omitted = j.held && r.mode.base != nil
		items[j.Name] = j.Item
		tally := &r.report.Bundles
		if j.IsImage() {
			tally = &r.report.Images
		}
		if j.lacks {
			tally.Copied++
			tags += len(j.Tags)
			r.report.Copied = append(r.report.Copied, Copied{j.Name, j.bytes})
		} else {
			tally.Skipped++
		}
	}
	r.report.Blobs.Skipped = len(needed) - r.report.Blobs.Copied
	for d := range needed {
		if p.omitted[d] {
			r.next.Omitted = append(r.next.Omitted, d)
		}
	}
	slices.Sort(r.next.Omitted)
	r.next.Items = withoutMovedTags(items, p)

	held := holdsBundle(&r.next)
	for _, c := range p.channels {
		r.report.Gaps = append(r.report.Gaps, gaps(c.Channel, held)...)
	}
	if r.to.registry != nil {
		repositories := []string{r.to.registry.Repository(layout.ChannelsRepo)}
		for _, j := range p.items {
			repositories = append(repositories, r.to.registry.Repository(j.Repository))
		}
		r.report.Repositories = sorted(repositories)
		if slices.ContainsFunc(r.next.Items, receipt.Item.IsImage) {
			r.report.ImageRegistry = strings.TrimPrefix(r.to.String(), "oci://")
			if r.opts.FlatImages {
				r.report.ImageRegistry += manifest.FlatLayout
			}
		}
	} else {
		r.report.Files = r.report.Blobs.Copied + tags
	}
}

func (r *run) summarizeChannels(p *plan) {
	old := r.before.receipt
	r.next.Documents = map[string][]digest.Digest{}
	for _, h := range old.Heads {
		if r.source.ids[h.Channel] == "" && r.before.ids[h.Channel] == headID(h.Digest) && !r.mode.prune {
			r.next.Heads, r.next.Documents[h.Channel] = append(r.next.Heads, h), old.Documents[h.Channel]
		}
	}
	r.report.Channels = []ChannelReport{}
	for _, c := range p.channels {
		r.record(c.Channel)
		r.report.Channels = append(r.report.Channels, ChannelReport{
			Name: c.Head.Channel, Previous: c.previous, Sequence: c.Head.Sequence,
		})
	}
}

// record enters a channel in the receipt.
func (r *run) record(ch *channel.Channel) {
	h := receipt.HeadOf(ch.Head)
	documents := []digest.Digest{h.Digest, ch.Head.Index.Digest}
	for _, a := range ch.Index.Addons {
		documents = append(documents, a.Digest)
	}
	r.next.Heads, r.next.Documents[h.Channel] = append(r.next.Heads, h), documents
	slices.SortFunc(r.next.Heads, func(a, b receipt.Head) int { return strings.Compare(a.Channel, b.Channel) })
}

func (r *run) recordFailure(j *job, p *plan, items map[string]receipt.Item) {
	if j.optional {
		r.warnf("%s is damaged and is not in %s, so it is dropped: %v", j.Name, r.from, j.failure)
		delete(items, j.Name)
		p.dropped = append(p.dropped, j.Item)
		return
	}
	if item, ok := p.held[j.Name]; ok && r.mode.base == nil && r.to.hasAll(item) {
		items[j.Name] = item // the copy from an earlier run is better than none
	}
	r.next.Missing = append(r.next.Missing, j.Name)
	r.report.Failed = append(r.report.Failed, Failure{
		Image: j.Name, Bundles: j.users, Reason: j.failure.Error(), err: j.failure,
	})
}

// withoutMovedTags returns the items sorted, less the side tags that this run
// pointed elsewhere.
func withoutMovedTags(items map[string]receipt.Item, p *plan) []receipt.Item {
	now := map[[2]string]digest.Digest{}
	for _, j := range p.items {
		for _, tag := range j.Tags {
			if !j.held && j.failure == nil {
				now[[2]string{j.Repository, tag.Name}] = tag.Digest
			}
		}
	}
	var list []receipt.Item
	for _, name := range slices.Sorted(maps.Keys(items)) {
		item := items[name]
		item.Tags = append(item.Tags[:1:1], slices.DeleteFunc(slices.Clone(item.Tags[1:]), func(tag receipt.Tag) bool {
			d, set := now[[2]string{item.Repository, tag.Name}]
			return set && d != tag.Digest
		})...)
		list = append(list, item)
	}
	return list
}

// holdsBundle returns a test for whether a mirror has a bundle.
func holdsBundle(rec *receipt.Receipt) func(channel.Pick) bool {
	items := rec.ByName()
	return func(pick channel.Pick) bool {
		item, ok := items[pick.String()]
		return ok && item.Tags[0].Digest == pick.Digest
	}
}
