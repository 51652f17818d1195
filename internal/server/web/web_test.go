package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/manifest"
)

// memory is a catalog whose every bundle holds one ConfigMap, and whose history
// has a head for each sequence number.
type memory struct {
	channels []*channel.Channel
	err      error
}

func (m memory) State(context.Context) (state State) {
	for _, c := range m.channels {
		state.Channels = append(state.Channels, &Channel{Channel: c})
	}
	return state
}

func (memory) Held(context.Context) func(channel.Pick) bool {
	return func(channel.Pick) bool { return true }
}

func (memory) Cached(ctx context.Context, _ string, produce func(context.Context) ([]byte, error)) ([]byte, error) {
	return produce(ctx)
}

func (m memory) Bundle(_ context.Context, pick channel.Pick) (*bundle.Bundle, error) {
	objects, err := manifest.Parse("", fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {version: v%s}}", pick.Version))
	if err = errors.Join(err, m.err); err != nil {
		return nil, err
	}
	meta := bundle.Metadata{Name: pick.Name, Version: pick.Version}
	if bundle.BaseVersion(pick.Version) != pick.Version {
		meta.Variant = m.channels[0].Entry(pick.Name, pick.Version).Kubernetes.String()
	}
	return bundle.New(meta, objects, bundle.Options{})
}

func (m memory) History(_ context.Context, head *channel.Head) iter.Seq2[*channel.Head, error] {
	return func(yield func(*channel.Head, error) bool) {
		for sequence := head.Sequence; sequence > 0; sequence-- {
			h := &channel.Head{Sequence: sequence, Changes: []channel.Event{{Op: "add", Addon: "app", Version: "1.0.0"}}}
			if sequence > 1 {
				h.Previous = &channel.Ref{}
			}
			if !yield(h, m.err) {
				return
			}
		}
	}
}

func catalogOf(t testing.TB, lines ...string) memory {
	c := channeltest.New(t, lines...)
	c.Head.Sequence = 30
	return memory{channels: []*channel.Channel{c}}
}

var (
	tags   = regexp.MustCompile(`(?s)<style>.*?</style>|<script>.*?</script>|<[^>]*>`)
	spaces = regexp.MustCompile(`\s+`)
	links  = regexp.MustCompile(`<a [^>]*href="([^"#][^"]*)"`)
)

func textOf(page string) string {
	return html.UnescapeString(spaces.ReplaceAllString(tags.ReplaceAllString(page, ""), " "))
}

// handler routes as the server does.
func handler(c Catalog) http.HandlerFunc {
	var router routes.Router[http.Handler]
	for _, page := range Pages(c, Options{Logger: slog.New(slog.DiscardHandler)}) {
		router.Add(page.Pattern, page.Handler)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		h, vars, ok := router.Match(path.Clean(r.URL.Path))
		if !ok {
			h = http.NotFoundHandler()
		}
		for _, name := range vars.Names {
			r.SetPathValue(name, vars.Get(name))
		}
		h.ServeHTTP(w, r)
	}
}

func get(c Catalog, address string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler(c).ServeHTTP(w, httptest.NewRequest(http.MethodGet, address, nil))
	return w
}

var smallChannel = []string{
	"app@1.0.0; kube <1.25", "app@2.0.0+2; kube >=1.23; requires lib@>=1; needs x.io/v1/X", "app@3.0.0; yanked it leaks", "app@4.0.0; rollout 10",
	"lib@1.0.0; serves x.io/v1/X", "old@1.0.0; kube <1.20",
}

func TestPages(t *testing.T) {
	c := catalogOf(t, smallChannel...)
	inRollout := "c"
	for !c.channels[0].Entry("app", "4.0.0").OfferedTo("app", inRollout) {
		inRollout += "c"
	}
	for _, tt := range []struct {
		address    string
		status     int
		has, lacks string
	}{
		{"/", 200, "app 4.0.0 at 10% 3.0.0 yanked1.0.0 1.16–1.222.0.0+2 1.23–1.34", "rolling out"},
		{"/?cluster=" + inRollout, 200, "3.0.0 yanked4.0.0 1.16–1.34", "2.0.0"},
		{"/ui/stable/", 200, "3 add-ons", "Fleet"},
		{"/ui/stable?q=LI", 200, "1 add-on ", "app"},
		{"/ui/stable?q=nothing+at+all&page=7", 200, "No add-on matches “nothing at all”", "lib"},
		{"/ui/stable?kubernetes=v1.22.3-gke.1", 200, "3.0.0 yanked1.0.0 1.22.3", "2.0.0"},
		{"/ui/stable/addons/app", 200, "wait --for condition=Established -f 'http://example.com/channels/stable/1.34/app/crds.yaml' kubectl apply --server-side -f 'http://example.com/channels/stable/1.34/app/all.yaml'", "pins"},
		{"/ui/stable/addons/app?version=2.0.0+2", 200, "x.io/v1/X from lib", "This version is yanked"},
		{"/ui/stable/addons/app?version=1.0.0", 200, "/channels/stable/1.22/app/all.yaml'", "crds.yaml"},
		{"/ui/stable/addons/app?version=1.0.0&kubernetes=1.24", 200, "/1.24/app/all.yaml?version=1.0.0'", "follows the channel"},
		{"/ui/stable/addons/app?version=3.0.0", 200, "This version is yanked. it leaks", "follows the channel"},
		{"/ui/stable/addons/app?version=4.0.0", 200, "Enter a cluster id to see whether that one gets it. app 4.0.0 is rolled out to 10% of clusters", "not offered to Kubernetes"},
		{"/ui/stable/addons/app?version=4.0.0&cluster=" + inRollout, 200, "/app/all.yaml?cluster=" + inRollout + "'", "pins"},
		{"/ui/stable/addons/app/diff?from=2.0.0+2&to=3.0.0", 200, "3.0.0 is yanked. it leaks", "2.0.0+2 is yanked"},
		{"/ui/stable/fleet", 404, "--prometheus", "lib"},
		{"/ui/stable/addons/old?kubernetes=1.30", 200, "Nothing fits Kubernetes 1.30. old@1.0.0 needs Kubernetes <1.20", "kubectl"},
		{"/ui/stable/addons/lib", 200, "Required byapp", "Changes since"},
		{"/ui/stable/addons/app/diff", 200, "- version: v1.0.0+ version: v2.0.0+2", "These two are the same"},
		{"/ui/stable/addons/lib/diff", 200, "These two are the same", "Permissions"},
		{"/ui/stable/history", 200, "Show older", "Sequence 5 "},
		{"/ui/stable/history?show=50", 200, "Sequence 1 ", "Show older"},
		{"/ui/stable?kubernetes=latest", 400, "not a Kubernetes version", "lib"},
		{"/ui/beta", 404, `no channel named "beta"`, "lib"},
		{"/ui/stable/addons/none", 404, `no add-on named "none"`, "lib"},
		{"/ui/stable/addons/none/diff", 404, `no add-on named "none"`, "lib"},
		{"/ui/stable/addons/app/diff?from=9", 404, `no version "9" of app`, "lib"},
		{"/ui/stable/what/is/this", 404, "no page at this address", "lib"},
	} {
		w := get(c, tt.address)
		if text := textOf(w.Body.String()); w.Code != tt.status || !strings.Contains(text, tt.has) || strings.Contains(text, tt.lacks) {
			t.Errorf("%s: want %d with %q and without %q, got %d: %s", tt.address, tt.status, tt.has, tt.lacks, w.Code, text)
		}
	}
	if w := get(memory{}, "/"); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), "No channels yet") {
		t.Errorf("an empty catalog gave %d: %s", w.Code, textOf(w.Body.String()))
	}
}

func TestAVersionThatIsNotOfferedYetIsNotCalledIncompatible(t *testing.T) {
	c := catalogOf(t, "app@1.0.0; kube <1.30", "app@2.0.0; kube >=1.30; rollout 0", "patch@1.0.0", "patch@2.0.0; kube >=1.31.2")
	c.channels[0].Entry("app", "2.0.0").Halt = &channel.Halt{Reason: "pods crash"}
	for address, want := range map[string]string{
		"/":                                     "app 2.0.0 halted1.0.0 1.16–1.292.0.0 1.30–1.34, still rolling out",
		"/ui/stable/addons/app?kubernetes=1.31": "rollout is halted. pods crash",
		"/ui/stable/addons/app/diff?to=2.0.0":   "The rollout of 2.0.0 is halted. pods crash",
		"/ui/stable/addons/patch?kubernetes=1.31":              "partly 1.31picked 1.32–1.34",
		"/ui/stable/addons/patch?kubernetes=v1.31.4-eks-2d5f2": "patch 2.0.0 Changes since 1.0.0",
	} {
		if text := textOf(get(c, address).Body.String()); !strings.Contains(text, want) || strings.Contains(text, "Nothing fits") {
			t.Errorf("%s: want %q in %s", address, want, text)
		}
	}
}

func TestVariantsAreShownAsOneVersion(t *testing.T) {
	c := catalogOf(t, "app@1.0.0+0.k8s-1-16-0; kube <1.30", "app@1.0.0+0.k8s-1-30-0; kube >=1.30",
		"app@2.0.0+0.k8s-1-16-0; kube <1.32", "app@2.0.0+0.k8s-1-32-0; kube >=1.32")
	for address, want := range map[string]string{
		"/": "app2.0.0 1.16–1.34",
		"/ui/stable/addons/app?version=1.0.0&kubernetes=1.29": "/1.29/app/all.yaml?version=1.0.0'",
		"/ui/stable/addons/app?kubernetes=1.31":               "<1.32 shown here",
		"/ui/stable/addons/app/diff":                          "- version: v1.0.0+0.k8s-1-16-0+ version: v2.0.0+0.k8s-1-16-0",
		"/ui/stable/addons/app/diff?kubernetes=1.29":          "- version: v1.0.0+0.k8s-1-16-0+ version: v2.0.0+0.k8s-1-16-0",
	} {
		if text := textOf(get(c, address).Body.String()); !strings.Contains(text, want) {
			t.Errorf("%s: want %q in %s", address, want, text)
		}
	}
}

func TestEveryLinkLeadsToAPageBehindAProxy(t *testing.T) {
	const prefix = "/behind/a/proxy"
	c := catalogOf(t, smallChannel...)
	seen := map[string]bool{}
	for queue := []*url.URL{{Path: prefix + "/"}}; len(queue) > 0; queue = queue[1:] {
		address, inside := strings.CutPrefix(queue[0].RequestURI(), prefix)
		if seen[address] || inside && strings.HasPrefix(address, "/packages/") {
			continue
		}
		seen[address] = true
		w := get(c, address)
		if !inside || w.Code != http.StatusOK {
			t.Fatalf("%s gave %d", queue[0], w.Code)
		}
		for _, link := range links.FindAllStringSubmatch(w.Body.String(), -1) {
			next, err := queue[0].Parse(html.UnescapeString(link[1]))
			if err != nil {
				t.Fatal(err)
			}
			queue = append(queue, next)
		}
	}
	if !seen["/ui/stable/addons/app/diff?from=2.0.0%2B2&to=3.0.0"] {
		t.Errorf("the crawl missed a diff, and saw %v", seen)
	}
}

func TestACatalogsErrorsStayInTheLog(t *testing.T) {
	c := catalogOf(t, smallChannel...)
	c.err = errors.New("https://registry.internal refused")
	for address, status := range map[string]int{"/ui/stable/addons/app": 200, "/ui/stable/history": 200, "/ui/stable/addons/app/diff": 502} {
		w := get(c, address)
		if text := textOf(w.Body.String()); w.Code != status || !strings.Contains(text, "could not be read") || strings.Contains(text, "internal") {
			t.Errorf("%s gave %d: %s", address, w.Code, text)
		}
	}
}

func manyAddons(t testing.TB, n int) memory {
	var lines []string
	for i := range n {
		lines = append(lines, fmt.Sprintf("addon-%04d@1.0.0; kube <1.25", i), fmt.Sprintf("addon-%04d@2.0.0; kube >=1.%d", i, 20+i%10))
	}
	return catalogOf(t, lines...)
}

func TestALargeChannelComesInPages(t *testing.T) {
	c := manyAddons(t, 3000)
	w := get(c, "/ui/stable?page=30")
	if text := textOf(w.Body.String()); w.Body.Len() > 300_000 || !strings.Contains(text, "2901–3000 of 3000 add-ons Previous") || strings.Contains(text, "Next") {
		t.Errorf("got %d bytes: %.300s", w.Body.Len(), text)
	}
}

func TestStaticIndexLinksOnlyToWhatIsMirrored(t *testing.T) {
	c := catalogOf(t, smallChannel...)
	opts := StaticOptions{Has: func(path string) bool { return strings.Contains(path, "/1.30/") || strings.Contains(path, "/1.31/") }}
	page, err := StaticIndex(c.channels, opts)
	if err != nil {
		t.Fatal(err)
	}
	var linked []string
	for _, link := range links.FindAllSubmatch(page, -1) {
		linked = append(linked, string(link[1]))
	}
	if got, want := strings.Join(linked, " "), "channels/stable/1.30/app.yaml channels/stable/1.31/app.yaml "+
		"channels/stable/1.30/lib.yaml channels/stable/1.31/lib.yaml"; got != want {
		t.Errorf("got links %s, want %s", got, want)
	}
	if text := textOf(string(page)); !strings.Contains(text, "2.0.0+2 1.23–1.29, not mirrored") || !strings.Contains(text, "2 add-ons") {
		t.Errorf("got %s", text)
	}
	if again, _ := StaticIndex(c.channels, opts); !bytes.Equal(page, again) {
		t.Error("the same channels gave other bytes")
	}
}

func BenchmarkMatrixOfThousands(b *testing.B) {
	c := manyAddons(b, 5000)
	for b.Loop() {
		get(c, "/?q=addon")
	}
}

func BenchmarkStaticIndexOfThousands(b *testing.B) {
	c := manyAddons(b, 5000)
	for b.Loop() {
		if _, err := StaticIndex(c.channels, StaticOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}
