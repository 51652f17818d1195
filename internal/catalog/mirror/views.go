package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/channel"
)

const (
	// ViewKeysPath holds the paths of the views by key, so that a run can tell which
	// have changed without reading any. It stays out of the receipt, which must be small.
	ViewKeysPath = ".views"
	// viewConcurrency is how many different contents are worked on at once.
	viewConcurrency = 8
)

// viewPlan is what must be done to the static views.
type viewPlan struct {
	views ViewSet
	// due are the views to write. Where unrecorded, some may be right already.
	due        []string
	unrecorded bool
	stale      []string
	// keys is the new content of ViewKeysPath, if it has changed.
	keys []byte

	mu sync.Mutex
	// good holds, by key, a file that has that content and will keep it.
	good map[string]store.FileInfo
}

func (r *run) planViews(ctx context.Context, p *plan) (*viewPlan, error) {
	v := &viewPlan{good: map[string]store.FileInfo{}}
	channels, err := r.allChannels(ctx, p)
	if err != nil || r.to.tree == nil {
		return v, err
	}
	if v.views, err = NewViewSet(ctx, r.client, channels, &r.next, r.opts.IndexPage); err != nil {
		return nil, err
	}
	old := r.before.receipt
	was := r.recordedKeys(ctx)
	v.unrecorded = was == nil
	byKey := map[string][]string{}
	for _, path := range slices.Sorted(maps.Keys(v.views)) {
		key := v.views[path].Key
		byKey[key] = append(byKey[key], path)
		if size, there := r.to.files[path]; there && was[path] == key {
			v.good[key] = store.FileInfo{Path: path, Size: size}
		} else {
			v.due = append(v.due, path)
		}
	}
	v.stale = v.views.Stale(slices.Collect(maps.Keys(r.to.files)))
	if _, there := r.to.files[indexPath]; there && v.views[indexPath] == nil && r.ownsIndex() {
		v.stale = append(v.stale, indexPath)
	}
	r.next.Counts.Views = len(v.views)
	r.report.Views = Tally{Copied: len(v.due), Skipped: len(v.views) - len(v.due), Removed: len(v.stale)}
	r.report.Files += len(v.due)
	if len(v.views) == 0 {
		return v, nil
	}
	if v.keys, err = document.Marshal(byKey); err != nil {
		return nil, err
	}
	r.next.Views = digest.FromBytes(v.keys)
	if r.next.Views == old.Views && !v.unrecorded {
		v.keys = nil
	}
	return v, nil
}

// recordedKeys returns each view's key as the last run left it, or nil where
// that cannot be relied on.
func (r *run) recordedKeys(ctx context.Context) map[string]string {
	old := r.before.receipt
	if !old.Finished || old.Views == "" || r.mode.recheck {
		return nil
	}
	var byKey map[string][]string
	data, err := r.to.tree.ReadFile(ctx, ViewKeysPath, receipt.MaxBytes)
	if err != nil || digest.FromBytes(data) != old.Views || json.Unmarshal(data, &byKey) != nil {
		return nil
	}
	keys := map[string]string{}
	for key, paths := range byKey {
		for _, path := range paths {
			keys[path] = key
		}
	}
	return keys
}

// allChannels returns the selected channels together with those that stay from
// other runs, and records any of the latter that the receipt lacks.
func (r *run) allChannels(ctx context.Context, p *plan) (channels []*channel.Channel, err error) {
	for _, c := range p.channels {
		channels = append(channels, c.Channel)
	}
	for _, name := range r.before.names() {
		recorded := r.next.Head(name) != nil
		if r.source.ids[name] != "" || r.mode.prune || r.before.receipt.IsDelta() || (recorded && !r.writesViews()) {
			continue
		}
		head, err := r.heldHead(ctx, name)
		if err == nil && head == nil {
			err = errors.New("its head is damaged")
		}
		var ch *channel.Channel
		if err == nil {
			ch, err = r.load(ctx, head)
		}
		if err != nil {
			return nil, refuse(ErrOtherChannel, "channel %s, which %s holds from another run: %w", name, r.to, err)
		}
		channels = append(channels, ch)
		if !recorded {
			r.record(ch)
		}
	}
	slices.SortFunc(channels, func(a, b *channel.Channel) int {
		return strings.Compare(a.Head.Channel, b.Head.Channel)
	})
	return channels, nil
}

// splitPinned sets apart the views of single versions. Others link to them, so
// they are written first and removed last.
func splitPinned(paths []string) (pinned, moving []string) {
	for _, path := range paths {
		if route, err := routes.Parse(path); err == nil && route.Kind.Pinned() {
			pinned = append(pinned, path)
		} else {
			moving = append(moving, path)
		}
	}
	return pinned, moving
}

func (r *run) writeViews(ctx context.Context, v *viewPlan) error {
	r.opts.Progress.TotalViews.Store(int64(len(v.due)))
	pinned, moving := splitPinned(v.due)
	for _, paths := range [][]string{pinned, moving} {
		groups := v.views.GroupByContent(paths)
		err := parallel.Each(ctx, groups, viewConcurrency, func(ctx context.Context, group []string) error {
			return r.writeGroup(ctx, v, group)
		})
		if err != nil {
			return err
		}
	}
	if v.keys == nil {
		return nil
	}
	return r.to.tree.Files().Write(ctx, ViewKeysPath, int64(len(v.keys)), store.Bytes(v.keys), store.PointerHeaders)
}

// writeGroup writes paths that have one content. Its bytes are sent at most once.
func (r *run) writeGroup(ctx context.Context, v *viewPlan, paths []string) error {
	first, files := v.views[paths[0]], r.to.tree.Files()
	content := sync.OnceValues(func() ([]byte, error) { return first.Render(ctx) })
	write := func(ctx context.Context, path string) error {
		v.mu.Lock()
		original := v.good[first.Key]
		size := original.Size
		v.mu.Unlock()
		right, err := r.isCurrent(ctx, v, path, content)
		switch {
		case err != nil:
		case right:
			size = r.to.files[path]
		case original.Path != "":
			err = files.Copy(ctx, original.Path, path, v.views[path].Headers)
		default:
			var data []byte
			if data, err = content(); err == nil {
				size = int64(len(data))
				err = files.Write(ctx, path, size, store.Bytes(data), v.views[path].Headers)
			}
		}
		if err != nil {
			return fmt.Errorf("view %s: %w", path, err)
		}
		r.opts.Progress.Views.Add(1)
		v.mu.Lock()
		defer v.mu.Unlock()
		if original.Path == "" {
			v.good[first.Key] = store.FileInfo{Path: path, Size: size}
		}
		if right {
			r.report.Views.Copied--
			r.report.Views.Skipped++
			r.report.Files--
		} else {
			r.report.ViewBytes += size
		}
		return nil
	}
	if err := write(ctx, paths[0]); err != nil {
		return err
	}
	return parallel.Each(ctx, paths[1:], concurrency/viewConcurrency, write)
}

// isCurrent compares a view of which there is no record with what it should be.
func (r *run) isCurrent(ctx context.Context, v *viewPlan, path string, content func() ([]byte, error)) (bool, error) {
	size, there := r.to.files[path]
	if !v.unrecorded || !there {
		return false, nil
	}
	want, err := content()
	if err != nil || size != int64(len(want)) {
		return false, err
	}
	got, err := r.to.tree.ReadFile(ctx, path, size)
	return err == nil && bytes.Equal(got, want), nil
}
