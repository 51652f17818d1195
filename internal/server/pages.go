package server

import (
	"context"
	"net/http"

	"github.com/klauspost/compress/gzhttp"

	"bundlectl.dev/internal/server/web"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// pageCatalog shows the web pages the snapshot of the request that they answer.
type pageCatalog struct{ *client.Client }

type snapshotKey struct{}

func (pageCatalog) Channels(ctx context.Context) []*channel.Channel {
	snap := ctx.Value(snapshotKey{}).(*snapshot)
	var channels []*channel.Channel
	for _, name := range snap.names() {
		channels = append(channels, snap.channels[name].Channel)
	}
	return channels
}

func (s *Server) addPages(add func(pattern string, h handler)) {
	for _, page := range web.Pages(pageCatalog{s.source.bundles}, web.Options{Logger: s.log}) {
		compressing := gzhttp.GzipHandler(page.Handler)
		add(page.Pattern, whenReady(func(w http.ResponseWriter, r *request) error {
			shown := r.WithContext(context.WithValue(r.Context(), snapshotKey{}, r.snap))
			for _, name := range r.vars.Names {
				shown.SetPathValue(name, r.vars.Get(name))
			}
			compressing.ServeHTTP(w, shown)
			return nil
		}))
	}
}
