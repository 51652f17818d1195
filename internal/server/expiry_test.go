package server

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/trust"
)

func TestAnExpiredChannelGivesNoPicksAndAllElse(t *testing.T) {
	o := newOrigin(t)
	key := must(trust.GenerateKey(trust.Ed25519))(t)
	o.keys = []*trust.PrivateKey{key}
	trusting := func(cfg *Config) { cfg.Trust.Keys = []string{string(key.Public().PEM())} }
	app := addon(t, "app@1.0.0", "")
	picking := []string{
		appYAML, appYAML + "?version=1.0.0", "/channels/stable/1.31/app/all.yaml", "/channels/stable/1.31/app/crds.yaml",
		"/channels/stable/1.31/app.json", "/channels/stable/1.31/index.json", "/channels/stable/index.json",
		"/operator/1.31/stable", "/kops/stable/1.31/app.yaml", "/v2/app/manifests/stable-1.31",
	}
	others := append(bundleRoutes(app), "/readyz", "/", "/catalog.json", "/"+layout.HeadPath("stable"),
		"/channels/alpha/1.31/app.yaml", "/v2/images/r.example/app/manifests/1")

	synctest.Test(t, func(t *testing.T) {
		o.t = t
		o.push("stable alpha", app)
		o.putImage("images/r.example/app", "1", []byte("layer"))
		renew := func() {
			must(o.writer().Sign(t.Context(), "stable", publish.SignOptions{ValidFor: new(72 * time.Hour)}))(t)
		}
		renew()
		running := newTestServer(t, o.dir, trusting)
		running.wantAll(200, picking)
		running.do(appYAML).has("Cache-Control: " + store.CacheBriefly)

		time.Sleep(60 * time.Hour)
		for _, path := range picking {
			running.do(path).want(200).has("Cache-Control: public, max-age=30") // no cache may outlast the head
		}

		time.Sleep(13 * time.Hour)
		running.do(appYAML).want(503, typeExpired, "channel sign") // with no refresh
		fresh := newTestServer(t, o.dir, trusting)
		for _, s := range []*testServer{running, fresh} {
			s.refresh(t.Context())
			s.wantAll(503, picking)
			s.do(appYAML, "If-None-Match: *").want(503)
			s.wantAll(200, others)
			if tags := s.tags("/v2/app/tags/list"); slices.Contains(tags, "stable-1.31") || !slices.Contains(tags, "alpha-1.31") {
				t.Errorf("got the tags %v", tags)
			}
			if s.metric(`channel_failing{channel="stable",reason="untrusted"}`) != 1 {
				t.Error("the metrics do not show it")
			}
		}
		newTestServer(t, o.dir).wantAll(200, picking)
		newTestServer(t, o.dir, trusting, func(cfg *Config) { cfg.Trust.AllowExpiredFor = Duration(2 * time.Hour) }).wantAll(200, picking)

		renew()
		fresh.refresh(t.Context())
		fresh.wantAll(200, picking)
	})
}
