package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
)

// visitor reads pages in Chromium. With BUNDLECTL_SCREENSHOTS set to a folder, it saves each there.
type visitor struct {
	*testenv.Browser
	t *testing.T
}

// reads checks the page's text. A phrase that starts with "!" must be absent.
func (v visitor) reads(name string, phrases ...string) {
	v.t.Helper()
	text := strings.Join(strings.Fields(v.Eval("document.body.innerText")), " ")
	for _, phrase := range phrases {
		if wanted, absent := strings.CutPrefix(phrase, "!"); strings.Contains(text, wanted) == absent {
			v.t.Errorf("%s: want %q in %s", name, phrase, text)
		}
	}
	for _, width := range []int{360, 1280} {
		v.Show(width, "light")
		if v.Eval("document.documentElement.scrollWidth <= innerWidth") != "true" {
			v.t.Errorf("%s is wider than %d pixels", name, width)
		}
		if folder := os.Getenv("BUNDLECTL_SCREENSHOTS"); folder != "" {
			testenv.WriteFile(v.t, filepath.Join(folder, fmt.Sprintf("%s-%d.png", name, width)), string(v.Screenshot(1700)))
		}
	}
}

// submit fills in a field of the page's form, and presses Enter.
func (v visitor) submit(field, value string) {
	v.Eval(fmt.Sprintf(`(window.left = true, e = document.getElementsByName(%q)[0], e.focus(), e.select())`, field))
	v.Press(value, "Enter")
	v.WaitFor("!window.left")
}

// clickMatrix clicks where an add-on's row meets a minor's column.
func (v visitor) clickMatrix(addon, minor string) {
	point := v.Eval(fmt.Sprintf(`(() => {
	  const [row, column] = [%q, %q].map((text) => [...document.querySelectorAll("th")]
	    .find((e) => e.textContent.split(" ")[0] === text).getBoundingClientRect());
	  window.left = true;
	  return '"x": ' + (column.left + column.right) / 2 + ', "y": ' + (row.top + row.bottom) / 2;
	})()`, addon, minor))
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		v.Call("Input.dispatchMouseEvent", fmt.Sprintf(`{"type": %q, "button": "left", "clickCount": 1, %s}`, kind, point), nil)
	}
	v.WaitFor("!window.left")
}

// agent is an add-on with an image, and a right that grows with its version.
func agent(sh *testenv.Shell, version, resources string, extra ...string) string {
	dir := sh.Addon("agent", version, extra...)
	testenv.WriteFile(sh.T, dir+"/agent.yaml", fmt.Sprintf(`
{apiVersion: v1, kind: Pod, metadata: {name: agent}, spec: {containers: [{name: c, image: "images.example/agent:%s"}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: agent},
 rules: [{apiGroups: [""], resources: [%s], verbs: [get]}]}
`, version, resources))
	return dir
}

func pushPagesCatalog(sh *testenv.Shell, catalog string) {
	set := func(version string) string {
		dir := sh.Addon("base", version, "requires: [{name: agent, version: "+version+"}]")
		if err := os.Remove(dir + "/objects.yaml"); err != nil {
			sh.T.Fatal(err)
		}
		return dir
	}
	login := sh.Addon("login", "1.0.0", "secrets: [{name: admin, namespace: default, random: [{key: password}]}]")
	testenv.WriteFile(sh.T, login+"/hook.yaml",
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: seed, annotations: {helm.sh/hook: pre-install}}}`)
	sh.Ctl("key", "generate", "--out", "release")
	sh.Ctl("push", "--channel", "stable", "--message", "The first release",
		agent(sh, "1.0.0", "pods"), agent(sh, "2.0.0", "pods, secrets", `kubernetes: ">=1.31.2"`),
		set("1.0.0"), set("2.0.0"), login, sh.Addon("dns", "1.0.0"), sh.Addon("dns", "1.1.0"),
		sh.Addon("zone", "1.0.0", `parameters: [{name: release, default: zone, description: What it is called,`+
			` targets: [{kind: ConfigMap, name: zone, path: /data/release}]}]`), catalog)
	sh.Ctl("channel", "yank", "stable", "dns@1.1.0", "--reason", "drops queries", "--message", "See incident 7")
	sh.Ctl("push", "--channel", "stable", "--percent", "25", sh.Addon("dns", "2.0.0"), catalog)
}

func TestPagesInChromium(t *testing.T) {
	v := visitor{testenv.StartBrowser(t), t}
	catalog := "oci://" + testenv.StartRegistry(t).Host + "/addons"
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG="+catalog, "BUNDLECTL_KEY=release.key")
	pushPagesCatalog(sh, catalog)

	var metrics, inRollout string
	for i := range 12 {
		id, dns := fmt.Sprint("eu-", i), "dns 1.0.0 Healthy Synced"
		if (&channel.Entry{Version: "2.0.0", Rollout: new(25)}).OfferedTo("dns", id) {
			inRollout, dns = id, "dns 2.0.0 Failed Synced"
		}
		metrics += reportedCluster(id, "v1.31.4-eks-1", time.Now(), dns, "agent 1.0.0 Healthy Synced")
	}
	metrics += reportedCluster("frozen", "v1.31.0", time.Now().Add(-time.Hour), "dns 1.1.0 Healthy Synced")
	operators := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, metrics) }))
	defer operators.Close()
	prometheus := testenv.StartPrometheus(t, time.Second, operators.Listener.Addr().String())
	site, _ := sh.Serve(catalog, "--trust", "release.pub", "--refresh", "200ms",
		"--image-registry", "inside.example/copy", "--prometheus", prometheus.URL)
	addons := site + "/ui/stable/addons/"
	testenv.Eventually(t, "the first scrape", func() bool { return prometheus.Value(t, "count(bundlectl_cluster_status)") == 13 })

	v.Open(site)
	v.reads("registry-matrix", "stable verified", "2.0.0 at 25%", "1.1.0 yanked", "needs an installer")
	v.clickMatrix("agent", "1.22")
	v.reads("clicked", "agent 1.0.0", "/channels/stable/1.22/agent/all.yaml")
	v.submit("kubernetes", "v1.31.4-eks-2d5f260")
	v.reads("patch", "agent 2.0.0", "/channels/stable/1.31.4/agent/all.yaml", "inside.example/copy/images.example/agent:2.0.0",
		"--image-registry inside.example/copy")

	v.Open(addons + "dns?version=2.0.0")
	v.reads("rollout", "is rolled out to 25% of clusters", "2.0.0 is offered to 25% of clusters. It runs on", "!not offered to Kubernetes")
	v.submit("kubernetes", "1.30")
	v.submit("cluster", inRollout)
	v.reads("rollout-cluster", "dns 2.0.0", "/channels/stable/1.30/dns/all.yaml?cluster="+inRollout, "--cluster "+inRollout)

	v.Open(addons + "base/")
	v.reads("set", "images.example/agent:2.0.0 from agent", "get secrets", "!None.")
	v.Open(addons + "base/diff")
	v.reads("set-diff", "images.example/agent:2.0.0 from agent", "get secrets", "!None.")
	v.Open(addons + "dns/diff?from=1.0.0&to=1.1.0")
	v.reads("yanked-diff", "1.1.0 is yanked. drops queries")
	v.Open(addons + "login")
	v.reads("installer", `Generated secrets Secret "default/admin"`, `ConfigMap "seed" pre-install`, "bundlectl apply login", "!kubectl")
	v.Open(addons + "zone")
	v.submit("set.release", "it's $x")
	v.reads("parameters", "What it is called", "all.yaml?set.release=it%27s+%24x", `--set 'release=it'`)
	v.Open(site + "/ui/stable/history")
	v.reads("registry-history", "See incident 7", "The first release", "signed by")

	v.Open(site + "/ui/stable/fleet")
	v.reads("fleet", "The fleet has 13 clusters", "agent 1.0.0 12 12", "dns 1.1.0 yanked 1", "frozen its operator last reached it")
	v.Open(site + "/ui/stable/fleet?addon=dns")
	v.reads("fleet-clusters", inRollout+" v1.31.4-eks-1 2.0.0 Failed")

	sh.Ctl("mirror", catalog, "partial", "--addon", "base", "--keep", "1", "--kubernetes", "1.33")
	token := "a-token-of-sixteen-letters"
	partial, _ := sh.Serve("partial", "--credentials", sh.Write("clients", token))
	v.Open(strings.Replace(partial, "://", "://anyone:"+token+"@", 1))
	v.reads("partial-matrix", "not mirrored")
	v.Open(partial + "/ui/stable/addons/agent?kubernetes=1.22")
	v.reads("partial", "This mirror does not hold agent 1.0.0", "!kubectl", "!bundlectl apply")
	v.Open(partial + "/ui/stable/addons/base?kubernetes=1.33")
	v.reads("credentials", `BUNDLECTL_CREDENTIALS="$TOKEN" bundlectl apply base`, "!"+token)
	curl, _, _ := strings.Cut(v.Eval(`document.querySelector(".command code").textContent`), " | kubectl")
	sh.Run("sh", "-c", "TOKEN="+token+"; "+curl).OK().Prints("images.example/agent:2.0.0")

	sh.Ctl("channel", "sign", "stable", "--valid-for", "2s")
	testenv.Eventually(t, "the expiry", testenv.Answers(site+"/channels/stable/1.31/dns.yaml", http.StatusServiceUnavailable))
	v.Open(site)
	v.reads("expired", "stable expired", "This server picks nothing from it", "!verified")
	v.Open(addons + "dns")
	v.reads("expired-addon", "!kubectl")
	fresh, _ := sh.Serve(catalog, "--trust", "release.pub")
	for path, status := range map[string]int{"/channels/stable/1.31/dns.yaml": 503, "/channels/stable/head.json": 200} {
		if got, _ := testenv.Get(t, fresh+path); got != status {
			t.Errorf("a fresh replica gave %d for %s", got, path)
		}
	}

	sh.Ctl("mirror", catalog, "www")
	v.Open(testenv.StartNginx(t, sh.Path("www")) + "/index.html")
	v.reads("static", "stable expired")
	v.Show(1280, "light")
	link := v.Eval(`[...document.querySelectorAll("tbody tr")].find((e) => e.innerText.startsWith("base")).querySelector("a").href`)
	if _, body := testenv.Get(t, link); !strings.Contains(body, "images.example/agent") {
		t.Errorf("a set links to %s, which holds %q", link, body)
	}
	for _, complaint := range v.Complaints {
		t.Error(complaint)
	}
}

func TestPagesOfACatalogThatIsEmptyOrRefused(t *testing.T) {
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	sh.Ctl("key", "generate", "--out", "release")
	addr := testenv.FreeAddr(t)
	site := "http://" + addr
	server := sh.Command("bundle-server", "--listen", addr, "--trust", "release.pub", "--refresh", "50ms")
	shows := func(phrase string) func() bool {
		return func() bool {
			_, page := testenv.Get(t, site)
			return strings.Contains(page, phrase)
		}
	}
	testenv.Start(t, server, testenv.Answers(site, http.StatusOK))
	testenv.Eventually(t, "the empty page", shows("No channels yet"))
	sh.Ctl("push", sh.Addon("dns", "1.0.0"), "--channel", "stable", "--key", "release.key")
	testenv.Eventually(t, "the channel", shows(`good">verified`))
	sh.Ctl("push", sh.Addon("dns", "2.0.0"), "other", "--channel", "stable")
	sh.Write("catalog/channels/stable/head.json", testenv.ReadFile(t, sh.Path("other/channels/stable/head.json")))
	testenv.Eventually(t, "the refusal", shows(`bad">refused`))
}

func TestASilentPrometheusAffectsNoManifest(t *testing.T) {
	asked, done := make(chan struct{}, 100), make(chan struct{})
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		asked <- struct{}{}
		<-done
	}))
	defer silent.Close()
	sh := testenv.NewShell(t)
	sh.Ctl("push", sh.Addon("dns", "1.0.0"), "catalog", "--channel", "stable")
	site, server := sh.Serve("catalog", "--prometheus", silent.URL, "--max-in-flight", "4")
	var waiting sync.WaitGroup
	waiting.Go(func() { testenv.Answers(site+"/ui/stable/fleet", http.StatusOK)() })
	<-asked
	// More visitors come than the server has room for, and none is left waiting.
	for range 5 {
		if status, _ := testenv.Get(t, site+"/ui/stable/fleet"); status != http.StatusBadGateway {
			t.Errorf("the fleet's page gave %d", status)
		}
	}
	for path, want := range map[string]string{"/channels/stable/1.31/dns.yaml": "dns 1.0.0", "/ui/stable/addons/dns": "did not answer"} {
		if status, body := testenv.Get(t, site+path); status != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s gave %d without %q", path, status, want)
		}
	}
	close(done)
	waiting.Wait()
	server.Stop()
}
