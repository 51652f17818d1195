//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cli"
)

// olderCharts gives, for the charts that the corpus has twice, the recipe's version and the one before.
var olderCharts = map[string][2]string{
	"cert-manager":  {"v1.21.1", "v1.20.3"},
	"cilium":        {"1.19.6", "1.18.12"},
	"external-dns":  {"1.21.1", "1.20.0"},
	"ingress-nginx": {"4.15.1", "4.14.5"},
	"longhorn":      {"1.6.0", "1.5.4"},
}

// withOlderRecipes returns a user whose copy of recipes/ is a release behind.
func withOlderRecipes(t *testing.T, env ...string) *testenv.Shell {
	sh := testenv.NewShell(t, env...)
	if err := os.CopyFS(sh.Path("recipes"), os.DirFS(testenv.Root("recipes"))); err != nil {
		t.Fatal(err)
	}
	for name, versions := range olderCharts {
		path := "recipes/" + name + "/bundlectl.yaml"
		sh.Write(path, strings.Replace(testenv.ReadFile(t, sh.Path(path)), "version: "+versions[0], "version: "+versions[1], 1))
	}
	return sh
}

func TestRecipes(t *testing.T) {
	upstream := testenv.ServeCorpusCharts(t)

	t.Run("update moves five, and they all pack and apply", func(t *testing.T) {
		server := testenv.StartAPIServer(t, "1.34")
		sh := withOlderRecipes(t, append(upstream, server.Env())...)
		sh.Run("bundlectl", "update", "--dry-run", "--exit-code").Fails(1).Prints("cilium 1.18.12 -> 1.19.6", "up to date")
		sh.Ctl("update", "recipes")
		recipes, _ := filepath.Glob(testenv.Root("recipes", "*", "bundlectl.yaml"))
		for _, path := range recipes {
			name := filepath.Base(filepath.Dir(path))
			if got := testenv.ReadFile(t, sh.Path("recipes", name, "bundlectl.yaml")); got != testenv.ReadFile(t, path) {
				t.Errorf("%s is now\n%s", name, got)
			}
		}
		sh.Ctl("update", "--exit-code")

		const push = "bundlectl push recipes/* ./catalog --channel stable"
		sh.Env = append(sh.Env, "PATH="+filepath.Dir(testenv.Program(t, "bundlectl"))+":"+os.Getenv("PATH"))
		sh.Run("bash", "-c", push).OK()
		withoutHelm := sh.Run("bash", "-c", "PATH=${PATH%%:*}; "+push).OK()
		if strings.Contains(withoutHelm.Stdout, "pushed") {
			t.Errorf("the same inputs were pushed again: %v", withoutHelm)
		}

		newSite(t, server).finishJobs()
		args := []string{"apply", "--catalog", "catalog", "--set", "clusterName=test"}
		for _, path := range recipes {
			args = append(args, filepath.Base(filepath.Dir(path)))
		}
		sh.Ctl(args...)
	})

	t.Run("the pipeline in the docs", func(t *testing.T) {
		sh := withOlderRecipes(t, append(upstream, "PATH="+filepath.Dir(testenv.Program(t, "bundlectl"))+":"+os.Getenv("PATH"))...)
		sh.Run("find", "recipes", "-mindepth", "1", "-maxdepth", "1", "!", "-name", "external-dns", "-exec", "rm", "-r", "{}", "+").OK()
		sh.Write("stable.yaml", strings.Replace(testenv.ReadFile(t, testenv.Root("examples", "pipeline", "stable.yaml")), "soak: 3d\n", "", 1))
		sh.Ctl("key", "generate", "--out", "release")
		script := strings.Join(fencedBlocks(testenv.ReadFile(t, testenv.Root("docs", "publishing.md")), "bash"), "")
		sh.Run("bash", "-ec", script).OK()
		for _, phrase := range []string{"external-dns 1.20.0 -> 1.21.1", "Images:"} {
			if review := testenv.ReadFile(t, sh.Path("review.md")); !strings.Contains(review, phrase) {
				t.Errorf("want %q in\n%s", phrase, review)
			}
		}
		sh.Ctl("resolve", "external-dns", "--catalog", "site", "--kubernetes", "1.34", "--trust", "release.pub").Prints("1.21.1")
	})
}

func TestTheWorkflowPassesActionlint(t *testing.T) {
	testenv.NewShell(t).Run("actionlint", testenv.Root("examples", "pipeline", "addons.yaml")).OK()
}

func TestUpdateFollowsGitTagsAndLeavesFailuresAlone(t *testing.T) {
	sh := testenv.NewShell(t)
	git := func(args ...string) {
		sh.Run("git", slices.Concat([]string{"-C", "work", "-c", "user.name=t", "-c", "user.email=t@example.invalid"}, args)...).OK()
	}
	sh.Run("git", "init", "-q", "work").OK()
	git("commit", "-q", "--allow-empty", "-m", "first")
	for _, tag := range []string{"v1.0.0", "v1.1.0", "v1.2.0-rc.1", "v2.0.0", "chart-1.9.0"} {
		git("tag", tag)
	}
	git("update-server-info")
	manifest := func(version string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {v: '" + version + "'}}\n"
	}
	mux := http.NewServeMux()
	mux.Handle("/team/app/", http.StripPrefix("/team/app/", http.FileServer(http.Dir(sh.Path("work", ".git")))))
	mux.HandleFunc("/team/app/releases/download/{tag}/{file}", func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("file") == "broken.yaml" {
			fmt.Fprint(w, "kind: [")
			return
		}
		fmt.Fprint(w, manifest(r.PathValue("tag")))
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	spec := func(file, version string) string {
		return fmt.Sprintf("# ours\r\napiVersion: bundlectl.dev/v1\r\nkind: Bundle\r\nname: app\r\nversion: %[1]s\r\nsources:\r\n"+
			"- url: %[2]s/team/app/releases/download/v%[1]s/%[3]s  # upstream\r\n  sha256: %[4]s\r\n",
			version, server.URL, file, digest.FromString(manifest("v"+version)))
	}
	sh.Write("addons/app/bundlectl.yaml", spec("app.yaml", "1.0.0"))
	sh.Write("addons/broken/bundlectl.yaml", spec("broken.yaml", "1.0.0"))

	r := sh.Run("bundlectl", "update", "addons", "-o", "json").Fails(1, "addons/broken/bundlectl.yaml is left as it is", "does not pack")
	var report cli.UpdateReport
	r.JSON(&report)
	if _, err := conforms([]byte(r.Stdout)); err != nil || len(report.Files) != 2 {
		t.Errorf("%v in %v", err, r)
	}
	for path, want := range map[string]string{"app": spec("app.yaml", "1.1.0"), "broken": spec("broken.yaml", "1.0.0")} {
		if got := testenv.ReadFile(t, sh.Path("addons", path, "bundlectl.yaml")); got != want {
			t.Errorf("%s is now\n%s", path, got)
		}
	}
}
