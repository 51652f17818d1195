package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func BenchmarkPushRecipesAgain(b *testing.B) {
	sh := testenv.NewShell(b, append(testenv.ServeCorpusCharts(b), "BUNDLECTL_CATALOG=catalog")...)
	recipes, _ := filepath.Glob(testenv.Root("recipes", "*"))
	push := append([]string{"push", "--channel", "stable"}, recipes...)
	chart := testenv.Corpus(b, "charts", "kube-prometheus-stack-88.5.3")
	c := compare(5, // the round that does not count publishes them
		func(int) cost { return measure(sh, "bundlectl", push...) },
		func(int) cost {
			return measure(sh, "helm", "template", "stack", chart, "--include-crds", "--kube-version", "1.34.0")
		})
	row("`push` all 16 recipes again", "one `helm template` of kube-prometheus-stack", c[0].time(), c[1].time(), c[1].seconds/c[0].seconds, 1)
}

func BenchmarkUpdateFromALargeIndex(b *testing.B) {
	var index strings.Builder
	index.WriteString("apiVersion: v1\nentries:\n  app:\n")
	for i := 0; index.Len() < 50e6; i++ {
		fmt.Fprintf(&index, "  - apiVersion: v2\n    description: %s\n    digest: \"%064d\"\n    keywords:\n%s    name: app\n"+
			"    urls:\n    - app-1.%[4]d.0.tgz\n    version: 1.%[4]d.0\n", strings.Repeat("words ", 60), i, strings.Repeat("    - keyword\n", 30), i)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, index.String()) }))
	defer server.Close()
	sh := testenv.NewShell(b)
	sh.Write("bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nsources: [{chart: app, repo: '"+server.URL+"', version: 1.0.0}]\n")
	c := compare(1,
		func(int) cost { return measure(sh, "bundlectl", "update", "--dry-run") },
		func(int) cost { return measure(sh, "helm", "repo", "add", "big", server.URL, "--force-update") })
	row("memory of `update` on a 50 MB index", "`helm repo add`", c[0].memory(), c[1].memory(), c[1].megabytes/c[0].megabytes, c[1].megabytes/200)
}
