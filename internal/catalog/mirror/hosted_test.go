package mirror_test

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/testenv/hosted"
)

func hostedSite(t *testing.T, habits ...hosted.Habit) string {
	server := httptest.NewServer(hosted.New(habits...))
	t.Cleanup(server.Close)
	return "oci://" + server.Listener.Addr().String() + "/site"
}

func TestPruningInHostedRegistries(t *testing.T) {
	w := newWorld(t)
	w.push("origin", []string{"alpha", "stable"}, "app@1.0.0", "lib@1.0.0")
	for name, c := range map[string]struct {
		habits  []hosted.Habit
		deletes bool
	}{
		"Google": {[]hosted.Habit{hosted.DeletesTagsFirst()}, true},
		"Quay":   {[]hosted.Habit{hosted.Pages(5, hosted.Seeks, true), hosted.CachedPages(time.Hour)}, true},
		"GHCR":   {[]hosted.Habit{hosted.NoDeletes()}, false},
	} {
		site := hostedSite(t, c.habits...)
		w.mirror("origin", site, mirror.Options{})
		for _, opts := range []mirror.Options{
			{Prune: true, Channels: stable},
			{Prune: true, Addons: []string{"app"}},
		} {
			said := strings.Join(w.mirror("origin", site, opts).Warnings, "\n")
			if strings.Contains(said, "does not allow deletes") == c.deletes {
				t.Errorf("%s, with %+v: it said %q", name, opts, said)
			}
			w.ok(w.verify(site).Err())
		}
		tags, err := w.open(site, catalog.Read).Tags(t.Context(), "lib")
		w.ok(err)
		w.equal(name+": that lib is gone", len(tags) == 0, c.deletes)
	}
}

func TestAPurgeThatTheRegistryCannotFollowLeavesAWorkingMirror(t *testing.T) {
	w, site := newWorld(t), hostedSite(t, hosted.NoDeletes())
	w.push("origin", stable, "app@1.0.0", "app@2.0.0")
	w.mirror("origin", site, mirror.Options{})
	writer, err := publish.Open(t.Context(), w.open("origin", catalog.Publish), publish.Options{})
	w.ok(err)
	_, err = writer.Purge(t.Context(), publish.Ref{Addon: "app", Version: "2.0.0"}, publish.PurgeOptions{})
	w.ok(err)
	if said := strings.Join(w.mirror("origin", site, mirror.Options{}).Warnings, "\n"); !strings.Contains(said, "does not allow deletes") {
		t.Errorf("it said %q", said)
	}
	w.ok(w.verify(site).Err())
}
