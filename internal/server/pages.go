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

func (s *Server) pages() handler {
	site := gzhttp.GzipHandler(web.Handler(pageCatalog{s.source.bundles}, web.Options{Logger: s.log}))
	return func(x *exchange, r *http.Request) error {
		site.ServeHTTP(x, r.WithContext(context.WithValue(r.Context(), snapshotKey{}, x.snap)))
		return nil
	}
}
