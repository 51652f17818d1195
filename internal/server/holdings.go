package server

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

// holdings is what a mirror's receipt lists of the channels that are served.
type holdings struct {
	// receipt is the response to /mirror.json. It is nil if the catalog has none.
	receipt *response
	bundles map[digest.Digest]bool
	blobs   map[digest.Digest]bool
	// tags is by repository.
	tags map[string][]string
}

// lastHoldings keeps the holdings between reads of the receipt, which can change
// while every head stays the same.
type lastHoldings struct {
	mu       sync.Mutex
	value    *holdings
	snap     *snapshot
	source   digest.Digest
	readTime time.Time
}

// holdings reads the receipt at most once for each snapshot and refresh interval.
func (s *Server) holdings(ctx context.Context, snap *snapshot) (*holdings, error) {
	last := &s.lastHoldings
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.snap == snap && time.Since(last.readTime) < s.cfg.refreshInterval() {
		return last.value, nil
	}
	data, err := s.source.latest(ctx, layout.ReceiptPath, func(ctx context.Context) ([]byte, error) {
		return receipt.ReadRaw(ctx, s.source.store)
	})
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if source := digest.FromBytes(data); last.snap != snap || last.source != source {
		value, err := s.newHoldings(ctx, snap, data)
		if err != nil {
			return nil, err
		}
		last.value, last.snap, last.source = value, snap, source
	}
	last.readTime = time.Now()
	return last.value, nil
}

func (s *Server) newHoldings(ctx context.Context, snap *snapshot, data []byte) (*holdings, error) {
	h := &holdings{bundles: map[digest.Digest]bool{}, tags: map[string][]string{}}
	if data == nil {
		return h, nil
	}
	r, err := receipt.Parse(layout.ReceiptPath, data)
	if err != nil {
		return nil, err
	}
	if s.scoped() {
		if err := s.narrowReceipt(ctx, snap, r); err != nil {
			return nil, err
		}
		if data, err = document.Marshal(r); err != nil {
			return nil, err
		}
		h.blobs = r.Digests()
	}
	h.receipt = s.bytesResponse(data, store.PointerHeaders)
	for _, item := range r.Items {
		h.bundles[item.Tags[0].Digest] = true
		for _, tag := range item.Tags {
			h.tags[item.Repository] = append(h.tags[item.Repository], tag.Name)
		}
	}
	return h, nil
}

// narrowReceipt makes r what it would be had only the served channels been mirrored.
func (s *Server) narrowReceipt(ctx context.Context, snap *snapshot, r *receipt.Receipt) error {
	hasImages := slices.ContainsFunc(r.Items, receipt.Item.IsImage)
	kept := map[string]bool{}
	for _, item := range r.Items {
		addon, version, _ := strings.Cut(item.Name, "@")
		e := snap.entry(addon, version)
		if item.IsImage() || e == nil {
			continue
		}
		kept[item.Name] = true
		if item.Images == nil && hasImages {
			config, err := s.source.bundles.Config(ctx, e.Pick(addon))
			if err != nil {
				return err
			}
			item.Images = slices.Concat(config.Images, config.ExtraImages)
		}
		for _, ref := range item.Images {
			if image, err := receipt.ParseImage(ref); err == nil {
				kept[image.String()] = true
			}
		}
	}
	hidden := func(name string) bool { return !slices.Contains(s.cfg.Channels, name) }
	r.Items = slices.DeleteFunc(r.Items, func(item receipt.Item) bool { return !kept[item.Name] })
	r.Heads = slices.DeleteFunc(r.Heads, func(h receipt.Head) bool { return hidden(h.Channel) })
	maps.DeleteFunc(r.Documents, func(name string, _ []digest.Digest) bool { return hidden(name) })
	r.Missing = slices.DeleteFunc(r.Missing, func(name string) bool {
		addon, version, _ := strings.Cut(name, "@")
		return !kept[name] && snap.entry(addon, version) == nil
	})
	// The options name channels, add-ons and hosts, so only those known to name none pass.
	o := r.Options
	r.Options = receipt.Options{
		Kubernetes: o.Kubernetes, Keep: o.Keep, Images: o.Images, Platforms: o.Platforms, Since: o.Since,
		Addons: slices.DeleteFunc(o.Addons, func(ref string) bool {
			addon, _, _ := strings.Cut(ref, "@")
			return !snap.hasAddon(addon)
		}),
	}
	r.Omitted, r.Views, r.Counts.Views = nil, "", 0
	_, err := r.Seal()
	return err
}

// holds reports whether a mirror has a bundle. With no receipt to say, it is taken to.
func (h *holdings) holds(pick channel.Pick) bool { return h.receipt == nil || h.bundles[pick.Digest] }
