package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/klauspost/compress/gzhttp"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/server/web"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

func (s *Server) addPages(add func(pattern string, h handler)) {
	opts := web.Options{Logger: s.log, ImageRegistry: s.cfg.ImageRegistry, Auth: s.access.authOf, Fleet: s.fleet}
	for _, page := range web.Pages(pageCatalog{s.source.bundles, s}, opts) {
		compressing := gzhttp.GzipHandler(page.Handler)
		add(page.Pattern, func(w http.ResponseWriter, r *request) error {
			shown := r.WithContext(context.WithValue(r.Context(), snapshotKey{}, r.snap))
			for _, name := range r.vars.Names {
				shown.SetPathValue(name, r.vars.Get(name))
			}
			compressing.ServeHTTP(w, shown)
			return nil
		})
	}
}

// pageCatalog shows the web pages the snapshot of the request that they answer.
type pageCatalog struct {
	*client.Client
	server *Server
}

type snapshotKey struct{}

func (p pageCatalog) State(ctx context.Context) web.State {
	snap, failures := ctx.Value(snapshotKey{}).(*snapshot), p.server.health.Load().failures
	if snap == nil {
		// A catalog comes into being with its first push.
		return web.State{Loading: !errors.As(failures[""], new(layout.NoCatalog))}
	}
	state := web.State{Unloaded: snap.unloaded}
	for _, name := range snap.names() {
		ch := snap.channels[name]
		state.Channels = append(state.Channels, &web.Channel{
			Channel: ch.Channel, Verified: p.server.source.verifies,
			Closed: ch.expiredAt(time.Now()), Refused: refusal(failures[name]),
		})
	}
	return state
}

// refusal words a refresh's failure for visitors, who are not shown the catalog's own errors.
func refusal(err error) string {
	if err == nil || errors.Is(err, trust.ErrExpired) {
		return ""
	}
	if errors.Is(err, trust.ErrForked) {
		return "lacks changes that were served before"
	}
	return map[string]string{
		reasonUntrusted: "is not signed by a trusted key for this channel",
		reasonIntegrity: "is damaged, or names content that is",
		reasonStale:     "is older than the one that was served before",
	}[reasonOf(err)]
}

func (p pageCatalog) Held(ctx context.Context) func(channel.Pick) bool {
	if snap := ctx.Value(snapshotKey{}).(*snapshot); snap.isMirror() {
		ctx, cancel := context.WithTimeout(ctx, revalidateTimeout)
		defer cancel()
		if held, err := p.server.holdings(ctx, snap); err == nil {
			return held.holds
		}
	}
	return func(channel.Pick) bool { return true }
}

func (p pageCatalog) Cached(
	ctx context.Context, key string, produce func(context.Context) ([]byte, error),
) ([]byte, error) {
	return load(ctx, p.server.cache, key, produce)
}
