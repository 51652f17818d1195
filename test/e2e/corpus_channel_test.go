package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
)

// TestTheCorpusThroughARegistry is the main job: real add-ons go into a real
// registry, and real API servers take what the server offers them.
func TestTheCorpusThroughARegistry(t *testing.T) {
	registry := testenv.StartPrivateRegistry(t)
	sh := testenv.NewShell(t, registry.Login)
	declared, inferred := "oci://"+registry.Host+"/declared", "oci://"+registry.Host+"/inferred"
	sh.PushCorpus(declared)
	sh.Ctl(slices.Concat([]string{"push", "--channel", "stable"}, sh.PackCorpus(false), []string{inferred})...)
	declaredURL, _ := sh.Serve(declared)
	inferredURL, _ := sh.Serve(inferred)

	t.Run("inference agrees with real API servers", func(t *testing.T) {
		rows := strings.Split(strings.TrimSpace(testenv.ReadFile(t, testenv.Corpus(t, "APISERVERS.tsv"))), "\n")[1:]
		if len(rows) != 280 {
			t.Fatalf("got %d rows", len(rows))
		}
		for _, row := range rows {
			f := strings.Split(row, "\t")
			path := fmt.Sprintf("/channels/stable/%s/%s.json?version=%s", f[2], f[0], f[1])
			want := map[bool]int{true: http.StatusOK, false: http.StatusNotFound}[f[3] == "ok"]
			if status, body := testenv.Get(t, inferredURL+path); status != want {
				t.Errorf("%s: got %d, and the API server said %.80q\n%s", path, status, f[3], body)
			}
			if status, _ := testenv.Get(t, declaredURL+path); status == http.StatusOK && want != http.StatusOK {
				t.Errorf("%s: upstream's range got it offered, and the API server said %.80q", path, f[3])
			}
		}
	})

	t.Run("oras and Flux pull a bundle", func(t *testing.T) {
		sh := testenv.NewShell(t, registry.Login)
		want := sh.Ctl("pull", "metallb@0.16.1", "--catalog", declared).Stdout
		ref := registry.Host + "/declared/metallb:0.16.1"
		sh.Run("oras", "pull", "--plain-http", ref, "--output", sh.Path("oras")).OK()
		sh.Write("flux/.keep", "")
		sh.Run("flux", "pull", "artifact", "oci://"+ref, "--insecure-registry", "--output", sh.Path("flux")).OK()
		for _, tool := range []string{"oras", "flux"} {
			if got := testenv.ReadFile(t, sh.Path(tool, "manifest.yaml")); got != want || got == "" {
				t.Errorf("%s got %s, want %s", tool, digest.FromString(got), digest.FromString(want))
			}
		}
	})

	// Custom resources whose CRDs the corpus lacks, or has only in another version.
	cannotApply := map[string]map[string]string{
		"1.21": {"dashboard": `kind "Issuer"`},
		"1.25": {"dashboard": `kind "Issuer"`},
		"1.34": {"dashboard": `kind "Issuer"`},
	}
	for minor, allowed := range cannotApply {
		t.Run("kubectl applies everything on "+minor, func(t *testing.T) {
			t.Parallel() // most of the time goes on kubectl wait
			applyAllByURL(t, declaredURL, minor, allowed)
		})
	}
}

// applyAllByURL installs each add-on with the manual's commands. Allowed gives
// the add-ons that must fail, and a pattern for every line of their errors.
func applyAllByURL(t *testing.T, url, minor string, allowed map[string]string) {
	cluster := testenv.StartAPIServer(t, minor)
	sh := testenv.NewShell(t, cluster.Env())
	for _, tool := range []string{"kubectl", "jq", "curl"} {
		testenv.Tool(t, tool)
	}
	recipe := kubectlRecipe(t)

	var all channel.Resolution // in install order, for the version that the cluster reports
	sh.Ctl("resolve", "--catalog", url, "-o", "json").JSON(&all)
	if !strings.HasPrefix(all.Kubernetes, minor+".") || len(all.Addons) < 9 {
		t.Fatalf("resolved %v for Kubernetes %s", all.Addons, all.Kubernetes)
	}
	for _, pick := range all.Addons {
		r := sh.Run("bash", "-ec", strings.NewReplacer("https://addons.example", url, "metallb", pick.Name).Replace(recipe))
		pattern, mustFail := allowed[pick.Name]
		if !mustFail {
			r.OK().Prints("serverside-applied")
			continue
		}
		r.Fails(1)
		for line := range strings.Lines(r.Stderr) {
			if !regexp.MustCompile(pattern + "|^Warning:|^ensure CRDs").MatchString(line) {
				t.Errorf("%s: %s", pick, line)
			}
		}
	}
}

// kubectlRecipe returns the manual's commands for installing from a URL.
func kubectlRecipe(t *testing.T) string {
	for _, block := range fencedBlocks(testenv.ReadFile(t, testenv.Root("docs", "integrations.md")), "bash") {
		if strings.Contains(block, "crds.yaml") {
			return block
		}
	}
	t.Fatal("the manual has no recipe with crds.yaml")
	return ""
}

func fencedBlocks(markdown, language string) (blocks []string) {
	for _, m := range regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```$").FindAllStringSubmatch(markdown, -1) {
		blocks = append(blocks, m[1])
	}
	return blocks
}

func TestSixteenProcessesPushAtOnce(t *testing.T) {
	for name, address := range map[string]func(*testing.T) string{
		"directory": func(t *testing.T) string { return filepath.Join(t.TempDir(), "catalog") },
		"registry":  func(t *testing.T) string { return "oci://" + testenv.StartRegistry(t).Host + "/addons" },
	} {
		t.Run(name, func(t *testing.T) {
			sh, catalog := testenv.NewShell(t), address(t)
			var sources []string
			for i := range 16 {
				sources = append(sources, sh.Addon(fmt.Sprint("addon", i), "1.0.0"))
			}
			if won := pushAtOnce(t, sh, catalog, sources); len(won) != 16 {
				t.Errorf("%d of 16 pushes succeeded", len(won))
			}
			var r channel.Resolution
			if sh.Ctl("resolve", "--catalog", catalog, "--kubernetes", "1.31", "-o", "json").JSON(&r); len(r.Addons) != 16 {
				t.Errorf("the channel holds %v", r.Addons)
			}

			rivals := []string{sh.Addon("rival", "1.0.0"), sh.Addon("rival", "1.0.0")}
			for i, dir := range rivals {
				testenv.WriteFile(t, filepath.Join(dir, "more.yaml"), fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: side%d}}", i))
			}
			won := pushAtOnce(t, sh, catalog, rivals)
			if len(won) != 1 {
				t.Fatalf("%d of two rivals succeeded", len(won))
			}
			sh.Ctl("render", "rival", "--catalog", catalog, "--kubernetes", "1.31").Prints(fmt.Sprint("side", won[0]))
		})
	}
}

// pushAtOnce returns the positions of the sources whose push succeeded.
func pushAtOnce(t *testing.T, sh *testenv.Shell, catalog string, sources []string) (won []int) {
	var pushes []*exec.Cmd
	for _, source := range sources {
		cmd := sh.Command("bundlectl", "push", source, catalog, "--channel", "stable")
		cmd.Stderr = new(strings.Builder)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		pushes = append(pushes, cmd)
	}
	for i, cmd := range pushes {
		if cmd.Wait() == nil {
			won = append(won, i)
		} else if stderr := fmt.Sprint(cmd.Stderr); !strings.Contains(stderr, "a version never changes") {
			t.Error(stderr)
		}
	}
	return won
}
