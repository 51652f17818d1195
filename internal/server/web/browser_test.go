package web

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>"'&amp;`

// loaded is a real catalog, as the server has it.
type loaded struct {
	*client.Client
	memory
}

func (l loaded) Bundle(ctx context.Context, pick channel.Pick) (*bundle.Bundle, error) {
	return l.Client.Bundle(ctx, pick)
}

func (l loaded) History(ctx context.Context, head *channel.Head) iter.Seq2[*channel.Head, error] {
	return l.Client.History(ctx, head)
}

func load(t *testing.T, path string, names ...string) loaded {
	l := loaded{Client: client.FromSource(store.NewTree(dir.New(path)), client.Options{})}
	for _, name := range names {
		c, err := l.Channel(t.Context(), name)
		if err != nil {
			t.Fatal(err)
		}
		l.channels = append(l.channels, c)
	}
	return l
}

// serve puts the pages below a prefix, as a proxy would, with the static page
// of the same channels at mirror/.
func serve(t *testing.T, c Catalog) string {
	var channels []*channel.Channel
	for _, ch := range c.State(t.Context()).Channels {
		channels = append(channels, ch.Channel)
	}
	static, err := StaticIndex(channels, StaticOptions{})
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/addons/", http.StripPrefix("/addons", handler(c)))
	mux.HandleFunc("/addons/mirror/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(static) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/addons/"
}

// lowContrast returns the first text that is fainter than WCAG's level AA allows.
const lowContrast = `(() => {
  const light = (color) => {
    const [r, g, b] = color.match(/[\d.]+/g).map((n) => n / 255).map((n) => n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => { const c = getComputedStyle(e).backgroundColor; return c.startsWith("rgba") ? behind(e.parentElement) : c; };
  return [...document.querySelectorAll("body *")].find((e) => {
    if (![...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim()) || !e.checkVisibility({opacityProperty: true})) return false;
    const ratio = light(getComputedStyle(e).color) / light(behind(e));
    return Math.max(ratio, 1 / ratio) < 4.5;
  })?.outerHTML ?? "";
})()`

// brokenChannelName returns the first name on a channel's card that takes two lines.
const brokenChannelName = `[...document.querySelectorAll(".channels b")].find((e) => {
  const range = document.createRange();
  range.selectNodeContents(e);
  return range.getClientRects().length > 1;
})?.textContent ?? ""`

// cutVersion returns the first text in a bar that does not lie within the bar.
const cutVersion = `[...document.querySelectorAll(".grid td:not(.none) b")].find((e) => {
  const [text, bar] = [e, e.closest("td")].map((e) => e.getBoundingClientRect());
  return text.left < bar.left - 1 || text.right > bar.right + 1 || text.top < bar.top || text.bottom > bar.bottom;
})?.textContent ?? ""`

const shownRows = `[...document.querySelectorAll("tbody th > :first-child")].map((e) => e.textContent).join(" ")`

// With BUNDLECTL_SCREENSHOTS set to a folder, this saves each page there.
func TestInChromium(t *testing.T) {
	testenv.Tool(t, "chromium")
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	sh.PushCorpus("catalog")
	sh.Ctl("channel", "promote", "stable", "canary", "metallb", "flannel")
	sh.Ctl("channel", "rollout", "canary", "metallb@0.16.1", "--percent", "10")
	sh.Ctl("push", sh.Addon("odd", "1.0.0", fmt.Sprintf("description: %q", markup)), "catalog", "--channel", "canary")
	sh.Ctl("push", sh.Addon("narrow", "1.100.12-rc.1+eks.20260101", `kubernetes: "1.25"`), "catalog", "--channel", "canary")
	sh.Ctl("channel", "yank", "canary", "odd@1.0.0", "--reason", markup)
	site := serve(t, load(t, sh.Path("catalog"), "canary", "stable"))
	many := serve(t, manyAddons(t, 3000))
	b := testenv.StartBrowser(t)
	expect := func(expression, want string) {
		t.Helper()
		if got := b.Eval(expression); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("on %s, %.60s is %.2000q, want %q", b.Eval("location"), expression, got, want)
		}
	}
	const text = "document.body.innerText"

	for name, page := range map[string]struct{ path, says string }{
		"matrix":  {"", "13 add-ons"},
		"addon":   {"ui/stable/addons/metallb?version=0.12.1", `uses policy/v1beta1, removed in Kubernetes 1.25`},
		"needs":   {"ui/stable/addons/kube-prometheus", "monitoring.coreos.com/v1/Prometheus from prometheus-operator"},
		"diff":    {"ui/stable/addons/metallb/diff?from=0.12.1&to=0.13.12", "quay.io/metallb/speaker:v0.13.12"},
		"history": {"ui/canary/history", markup},
		"canary":  {"ui/canary", markup},
		"yanked":  {"ui/canary/addons/odd", "This version is yanked. " + markup},
		"missing": {"ui/stable/addons/absent", "has no add-on named"},
		"mirror":  {"mirror/", markup},
	} {
		b.Open(site + page.path)
		expect(text, page.says)
		expect(`document.querySelectorAll("img").length + document.scripts.length`, "1")
		for _, look := range []struct {
			width  int
			scheme string
		}{{1280, "light"}, {1024, "dark"}, {360, "light"}, {360, "dark"}} {
			b.Show(look.width, look.scheme)
			expect("document.documentElement.scrollWidth <= innerWidth", "true")
			expect(lowContrast, "")
			expect(brokenChannelName, "")
			expect(cutVersion, "")
			expect(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 ? "dark" : "light"`, look.scheme)
			if folder := os.Getenv("BUNDLECTL_SCREENSHOTS"); folder != "" {
				testenv.WriteFile(t, filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, look.width, look.scheme)), string(b.Screenshot(1700)))
			}
		}
	}

	// By keyboard alone: search, open the add-on, and copy its command.
	b.Show(1280, "light")
	b.Open(site)
	b.Press("Tab")
	expect("document.activeElement.textContent", "Skip to the content")
	b.Press("/", "flan")
	b.WaitFor(shownRows + ` === "flannel"`)
	b.Press("Tab", "Tab", "Tab", "Enter")
	b.WaitFor(`document.title.startsWith("flannel 0.28.9")`)
	for tabs := 0; b.Eval("document.activeElement.textContent") != "Copy"; tabs++ {
		if b.Press("Tab"); tabs > 20 {
			t.Fatal("the Tab key does not reach the Copy button")
		}
	}
	b.Call("Browser.grantPermissions", `{"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}`, nil)
	b.Press("Enter")
	b.WaitFor(`document.activeElement.textContent === "Copied"`)
	expect("navigator.clipboard.readText()", "kubectl apply --server-side -f '"+site+"channels/stable/1.")

	for _, address := range []string{many, many + "mirror/"} {
		b.Open(address)
		expect(text, "100 of 3000 add-ons")
		b.Press("/", "2999")
		b.WaitFor(shownRows + ` === "addon-2999"`)
	}

	// More than a page of names and descriptions contain this add-on's name.
	lines := []string{"net@1.0.0"}
	for i := range 150 {
		lines = append(lines, fmt.Sprintf("a%d-net@1.0.0", i))
	}
	alike := serve(t, catalogOf(t, lines...))
	for _, address := range []string{alike, alike + "mirror/"} {
		b.Open(address)
		b.Press("/", "net")
		b.WaitFor(shownRows + `.startsWith("net ")`)
	}

	for _, address := range b.Requests {
		if !strings.HasPrefix(address, site) && !strings.HasPrefix(address, many) && !strings.HasPrefix(address, alike) &&
			!strings.HasPrefix(address, "data:") {
			t.Errorf("a page asked for %s", address)
		}
	}
	for _, complaint := range b.Complaints {
		t.Error(complaint)
	}
}
