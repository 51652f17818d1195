package testenv

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// ServeCorpusCharts puts every chart of the corpus in a chart repository, and
// those that a recipe takes from a registry in a registry, both on loopback. It
// returns the environment that sends every recipe's fetches there.
func ServeCorpusCharts(t testing.TB) (env []string) {
	t.Helper()
	charts, _ := filepath.Glob(Corpus(t, "charts", "*-*"))
	sh, registry := NewShell(t), StartRegistry(t)
	sh.Run("helm", append([]string{"package"}, charts...)...).OK()
	sh.Run("helm", "repo", "index", ".").OK()
	server := httptest.NewServer(http.FileServerFS(os.DirFS(sh.Dir)))
	t.Cleanup(server.Close)

	var proxies []string
	recipes, _ := filepath.Glob(Root("recipes", "*", "bundlectl.yaml"))
	source := regexp.MustCompile(`chart: (\S+)\n +repo: ((\w+)://\S+)\n +version: (\S+)`)
	for _, recipe := range recipes {
		m := source.FindStringSubmatch(ReadFile(t, recipe))
		if m == nil {
			t.Fatalf("%s names no chart, repo and version in a row", recipe)
		}
		proxy := server.URL
		if m[3] == "oci" {
			proxy = "oci://" + registry.Host + "/charts"
			sh.Run("helm", "push", m[1]+"-"+m[4]+".tgz", proxy, "--plain-http").OK()
		}
		proxies = append(proxies, m[2]+"="+proxy)
	}
	slices.Sort(proxies)
	// Whatever the proxies should miss is refused before it leaves this machine.
	policy := "apiVersion: bundlectl.dev/v1\nkind: Policy\nallow: {hosts: [127.0.0.1]}\n"
	return []string{
		"BUNDLECTL_CHART_SOURCE=" + strings.Join(slices.Compact(proxies), " "),
		"BUNDLECTL_POLICY=" + WriteFile(t, filepath.Join(t.TempDir(), "policy.yaml"), policy),
	}
}
