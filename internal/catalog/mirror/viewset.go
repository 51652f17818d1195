package mirror

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/semaphore"

	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

const (
	// ViewFormat is that of this release's views. Format 0 has an operator's view of
	// every version for every minor, and leaves the namespaces in kops' views as they are.
	ViewFormat = 1

	indexPath = "index.html"
	// renderBytes bounds the YAML that is being made into views at one time.
	// Parsed, it takes many times as much memory.
	renderBytes = 4 << 20
)

// IndexPage makes a mirror's front page. Has reports whether the mirror holds a view.
type IndexPage func(channels []*channel.Channel, has func(path string) bool) ([]byte, error)

// ViewSet is the static views of a mirror, by path. They follow from its heads,
// the bundles that it holds and its options, and from nothing else.
type ViewSet map[string]*View

// View is a file's content before it is made. Paths with the same content share one Key.
type View struct {
	Key string
	store.Headers
	Render func(context.Context) ([]byte, error)
}

// isView reports whether a path is one of the routes. No other file is ever removed as a view.
func isView(path string) bool {
	route, err := routes.Parse(path)
	return err == nil && route.Path() == path
}

// NewViewSet works out the views of a mirror with this receipt, whose channels are
// loaded whole and whose bundles c can read. Page may be nil.
func NewViewSet(
	ctx context.Context, c *client.Client, channels []*channel.Channel, rec *receipt.Receipt, page IndexPage,
) (ViewSet, error) {
	if len(rec.Options.AllViews()) == 0 {
		return ViewSet{}, nil
	}
	docs, held := pinnedViews(ctx, c, channels, rec), holdsBundle(rec)
	for _, ch := range channels {
		own, err := channelViews(ch, rec.Options, held)
		if err != nil {
			return nil, err
		}
		maps.Copy(docs, own)
	}
	views, memory := ViewSet{}, semaphore.NewWeighted(renderBytes)
	for path, doc := range docs {
		views.add(c, path, doc, memory)
	}
	if page == nil {
		return views, nil
	}
	html, err := page(channels, func(path string) bool { return docs[path] != nil })
	views[indexPath] = &View{
		digest.FromBytes(html).Encoded()[:32],
		store.Headers{ContentType: "text/html; charset=utf-8", CacheControl: store.CacheBriefly},
		func(context.Context) ([]byte, error) { return html, nil },
	}
	return views, err
}

func channelViews(
	ch *channel.Channel, opts receipt.Options, held func(channel.Pick) bool,
) (map[string]*routes.Doc, error) {
	own := opts.ViewsOf(ch.Head.Channel)
	sel := routes.Selection{
		Options: routes.Options{ImageRegistry: own.ImageRegistry, Held: held}, Minors: routes.Minors(ch),
	}
	for _, name := range own.Views {
		sel.Families = append(sel.Families, routes.Family(name))
	}
	return routes.Static(ch, sel)
}

// pinnedViews returns the immutable view of every bundle that is held, since
// its URL must keep working after the version has left its channel.
func pinnedViews(
	ctx context.Context, c *client.Client, channels []*channel.Channel, rec *receipt.Receipt,
) map[string]*routes.Doc {
	docs := map[string]*routes.Doc{}
	if !slices.Contains(rec.Options.AllViews(), string(routes.FamilyChannels)) {
		return docs
	}
	for _, item := range rec.Items {
		pick := pickOf(item)
		route := routes.Route{Kind: routes.Package, Addon: pick.Name, Version: pick.Version}
		if !item.IsImage() && isView(route.Path()) && isStatic(ctx, c, channels, pick) {
			docs[route.Path()] = routes.PlanPinned(nil, pick, route, routes.Options{})
		}
	}
	return docs
}

// isStatic is [channel.Entry.Static], also for a version that has left its channels.
func isStatic(ctx context.Context, c *client.Client, channels []*channel.Channel, pick channel.Pick) bool {
	for _, ch := range channels {
		if e := ch.Entry(pick.Name, pick.Version); e != nil {
			return e.Static()
		}
	}
	config, err := c.Config(ctx, pick)
	// A bundle that cannot be read is reported when its view is made.
	return err != nil || len(config.NeedsInstaller())+len(config.RequiredParameters()) == 0
}

// render fetches a view's bundles together, if it needs any, and waits for room to work on them.
func render(ctx context.Context, c *client.Client, doc *routes.Doc, memory *semaphore.Weighted) ([]byte, error) {
	var bundles map[digest.Digest]*bundle.Bundle
	var taken int64
	defer func() { memory.Release(taken) }()
	return doc.Render(ctx, func(ctx context.Context, pick channel.Pick) (*bundle.Bundle, error) {
		if bundles != nil {
			return bundles[pick.Digest], nil
		}
		all, err := c.Bundles(ctx, doc.Picks)
		if err != nil {
			return nil, err
		}
		var size int64
		bundles = map[digest.Digest]*bundle.Bundle{}
		for _, b := range all {
			bundles[b.Manifest.Digest], size = b, min(size+int64(len(b.YAML)), renderBytes)
		}
		if err := memory.Acquire(ctx, size); err != nil {
			return nil, err
		}
		taken = size
		return bundles[pick.Digest], nil
	})
}

// AddUnused adds those of some paths that format 0 had, and that no operator
// asks for, so that a mirror in that format can be verified.
func (s ViewSet) AddUnused(c *client.Client, rec *receipt.Receipt, paths []string) {
	items, memory := rec.ByName(), semaphore.NewWeighted(renderBytes)
	for _, path := range s.Stale(paths) {
		route, _ := routes.Parse(path)
		if item, held := items[route.Addon+"@"+route.Version]; held && route.Kind == routes.OperatorPackage {
			opts := routes.Options{ImageRegistry: rec.Options.ImageRegistry}
			s.add(c, path, routes.PlanPinned(nil, pickOf(item), route, opts), memory)
		}
	}
}

func (s ViewSet) add(c *client.Client, path string, doc *routes.Doc, memory *semaphore.Weighted) {
	s[path] = &View{doc.Key, doc.Headers, func(ctx context.Context) ([]byte, error) {
		return render(ctx, c, doc, memory)
	}}
}

func pickOf(item receipt.Item) channel.Pick {
	addon, version, _ := strings.Cut(item.Name, "@")
	own := item.Tags[0]
	return channel.Pick{Name: addon, Version: version, Ref: channel.Ref{Digest: own.Digest, Size: own.Size}}
}

// GroupByContent groups paths by their content, each group sorted.
func (s ViewSet) GroupByContent(paths []string) (groups [][]string) {
	at := map[string]int{}
	for _, path := range sorted(paths) {
		i, ok := at[s[path].Key]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			at[s[path].Key] = i
		}
		groups[i] = append(groups[i], path)
	}
	return groups
}

// Stale returns those of a tree's files that are views, and no longer the set's.
func (s ViewSet) Stale(paths []string) (stale []string) {
	for _, path := range sorted(paths) {
		if s[path] == nil && isView(path) {
			stale = append(stale, path)
		}
	}
	return stale
}
