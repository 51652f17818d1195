package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// withExamples returns a user whose catalog has the examples in stable.
func withExamples(t *testing.T, flags ...string) *testenv.Shell {
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	sources, _ := filepath.Glob(testenv.Root("examples", "addons", "*"))
	sh.Ctl(append(append([]string{"push", "--channel", "stable", "--catalog", "catalog"}, flags...), sources...)...)
	return sh
}

func TestExitStatusesAndTheirMessages(t *testing.T) {
	sh := withExamples(t)
	source := sh.Addon("app", "1.0.0")
	sh.Ctl("mirror", "catalog", "site.tar")
	for _, c := range []struct {
		line   string
		status int
		phrase string
	}{
		{"resolve heartbeat --kubernetes 1.18", 3, "heartbeat@1.0.0 needs Kubernetes >=1.19 <1.25"},
		{"render hartbeat --kubernetes 1.31", 3, "heartbeat"},
		{"resolve heartbeat --kubernetes 1.31 --channel beta", 1, "which has: stable"},
		{"resolve heartbeat --kubernetes 1.31 --catalog nowhere", 1, "no catalog at nowhere"},
		{"pull heartbeat@9.0.0", 1, "heartbeat@9.0.0 not found"},
		{"channel add stable heartbeat@9.0.0", 1, "push it first"},
		{"channel remove stable heartbeat@9.0.0", 1, "which has 2.0.0, 1.0.0"},
		{"channel add stable heartbeat@1.0.0 --kubernetes >=1.25", 1, "batch/v1beta1"},
		{"channel remove stable greetings@1.0.0", 1, "withdraw what requires it too\nTo write it anyway, pass --force"},
		{"inspect site.tar", 1, "site.tar is a catalog"},
		{"push " + testenv.Root("examples", "addons") + " catalog", 1, "push them all as"},
		{"status", 2, "KUBECONFIG"},
		{"resolve heartbeat", 2, "--kubernetes"},
		{"resolve heartbeat --kubernetes latest", 2, "latest"},
		{"resolve heartbeat@>>1 --kubernetes 1.31", 2, ">>1"},
		{"resolve heartbeat --kubernetes 1.31 -o yaml", 2, "text or json"},
		{"resolve heartbeat --kubernetes 1.31 --min-sequence 2", 2, "--trust"},
		{"pull heartbeat", 2, "needs a version"},
		{"channel shwo stable", 2, `did you mean "show"`},
		{"channel show", 2, "too few arguments"},
		{"channel yank stable heartbeat@1.0.0", 2, "--reason"},
		{"channel rollout stable heartbeat@1.0.0", 2, "--percent"},
		{"push " + source + " catalog --channel packages", 2, "reserved"},
		{"push " + source + " catalog --channel stable --percent 101", 2, "0 to 100"},
		{"push " + source + " " + source, 2, "must be the catalog"},
		{"push " + source + " http://127.0.0.1:1", 1, "read-only"},
		{"push " + source + " oci://127.0.0.1:1/Addons", 1, "lower case"},
	} {
		if r := sh.Run("bundlectl", strings.Fields(c.line)...).Fails(c.status, c.phrase); r.Stdout != "" {
			t.Errorf("a failure printed a result: %v", r)
		}
	}
	sh.Ctl("channel", "list", "-o", "json").Prints(`"sequence": 1,`)
}

func TestAPushWithBadSourcesNamesThemAllAndWritesNothing(t *testing.T) {
	sh := testenv.NewShell(t)
	broken, nameless := sh.Addon("broken", "1.0.0"), sh.Addon("nameless", "1.0.0")
	testenv.WriteFile(t, filepath.Join(broken, "a.yaml"), "apiVersion: v1\nkind: [\n")
	testenv.WriteFile(t, filepath.Join(nameless, "b.yaml"), "apiVersion: v1\nkind: Secret\n")
	sh.Run("bundlectl", "push", sh.Addon("good", "1.0.0"), broken, nameless, "catalog", "--channel", "stable").Fails(1, "a.yaml:", "b.yaml:1")
	if _, err := os.Stat(sh.Path("catalog")); err == nil {
		t.Error("the catalog was created")
	}
}

func TestChannelShowDrawsTheTable(t *testing.T) {
	sh := withExamples(t)
	sh.Ctl("channel", "yank", "stable", "base@1.0.0", "--reason", "clears\x1b[2J the screen")
	sh.Ctl("channel", "show", "stable", "--kubernetes", ">=1.18 <=1.31").Prints(`
ADD-ON     1.18  1.19-1.24  1.25-1.31
base       -     -          -
greetings  -     1.0.0      1.0.0
heartbeat  -     1.0.0      2.0.0
welcome    -     1.0.0      1.0.0
`, `yanked: clears\x1b[2J the screen`)
	sh.Ctl("pull", "base@1.0.0").Notes("yanked", `clears\x1b[2J`)
	sh.Ctl("channel", "log", "stable").Prints("yank base@1.0.0", "add heartbeat@2.0.0")
}

func TestABuildNumberSurvivesARegistry(t *testing.T) {
	registry := testenv.StartRegistry(t)
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=oci://"+registry.Host+"/addons")
	sh.Ctl("push", sh.Addon("app", "8.7.3+unicode"), "--channel", "stable")
	sh.Ctl("resolve", "app", "--kubernetes", "1.31").Prints("8.7.3+unicode")
	if tags := sh.Run("crane", "ls", registry.Host+"/addons/app").OK().Stdout; tags != "8.7.3_unicode\n" {
		t.Errorf("the add-on's repository has the tags %q", tags)
	}
	sh.Ctl("pull", "app@8.7.3+unicode", "--out", "app.tar")
	sh.Ctl("push", "app.tar").Prints("unchanged")
}

func TestALockGivesTheSameBytesWhateverHappensToTheChannel(t *testing.T) {
	sh := withExamples(t)
	sh.Ctl("resolve", "base", "--kubernetes", "1.31", "--lock", "addons.lock")
	want := sh.Ctl("render", "base", "--kubernetes", "1.31").Prints("busybox:1.37", "kind: Greeting").Stdout

	sh.Ctl("push", sh.Addon("heartbeat", "3.0.0"), "--channel", "stable")
	sh.Ctl("channel", "remove", "stable", "heartbeat@2.0.0")
	sh.Write("windows.lock", "\ufeff"+strings.ReplaceAll(testenv.ReadFile(t, sh.Path("addons.lock")), "\n", "\r\n"))
	url, _ := sh.Serve(sh.Path("catalog"))
	for _, args := range [][]string{{"addons.lock"}, {"windows.lock"}, {"addons.lock", "--catalog", url}} {
		if got := sh.Ctl(append([]string{"render", "--lock"}, args...)...).Stdout; got != want {
			t.Errorf("%v gave\n%s", args, got)
		}
	}
	sh.Write("cut.lock", strings.Replace(testenv.ReadFile(t, sh.Path("addons.lock")), `"channel": "stable",`, `"channel": "stable"`, 1))
	sh.Run("bundlectl", "render", "--lock", "cut.lock").Fails(1, "cut.lock:5")
}

func TestARolloutStartsAtItsShare(t *testing.T) {
	sh := withExamples(t)
	sh.Ctl("push", sh.Addon("heartbeat", "3.0.0"), "--channel", "stable", "--percent", "0")
	sh.Ctl("resolve", "heartbeat", "--kubernetes", "1.31", "--cluster", "a").Prints("2.0.0")
	sh.Ctl("channel", "rollout", "stable", "heartbeat@3.0.0", "--percent", "99")
	sh.Ctl("resolve", "heartbeat", "--kubernetes", "1.31", "--cluster", "a").Prints("3.0.0")
	sh.Ctl("resolve", "heartbeat", "--kubernetes", "1.31").Prints("2.0.0")
	sh.Ctl("channel", "promote", "stable", "edge", "heartbeat@3.0.0", "--percent", "5")
	sh.Ctl("channel", "show", "edge").Prints("rolled out to 5%")
}

func TestAPlantedOrReplayedPendingChangeIsRefused(t *testing.T) {
	registry := testenv.StartRegistry(t)
	repo := registry.Host + "/addons/bundlectl-channels"
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=oci://"+registry.Host+"/addons")
	sh.Ctl("key", "generate", "--out", "release")
	sh.Ctl("push", sh.Addon("app", "1.0.0"), "--channel", "stable", "--key", "release.key", "--origin", "prod")
	sh.Ctl("push", sh.Addon("evil", "1.0.0"), "oci://"+registry.Host+"/evil", "--channel", "stable", "--origin", "prod")
	changeIn := func(repo string) string {
		for tag := range strings.FieldsSeq(sh.Run("crane", "ls", repo).OK().Stdout) {
			if strings.HasPrefix(tag, "change.stable.0.") {
				return tag
			}
		}
		t.Fatalf("%s has no change", repo)
		return ""
	}
	own, foreign := changeIn(repo), changeIn(registry.Host+"/evil/bundlectl-channels")
	for cause, copy := range map[string][2]string{
		"replay":    {repo + ":" + own, repo + ":" + strings.Replace(own, ".0.", ".1.", 1)},
		"signature": {registry.Host + "/evil/bundlectl-channels:" + foreign, repo + ":" + foreign},
	} {
		sh.Run("crane", "copy", copy[0], copy[1]).OK()
		r := sh.Run("bundlectl", "push", sh.Addon("next", "1.0.0"), "--channel", "stable", "--key", "release.key").Fails(4, copy[1], cause)
		if r.Stdout != "" {
			t.Errorf("printed %q", r.Stdout)
		}
		sh.Ctl("channel", "sign", "stable", "--key", "release.key", "--drop-pending")
	}
	if got := sh.Ctl("resolve", "--kubernetes", "1.31", "--trust", "release.pub").Stdout; strings.Contains(got, "evil") || strings.Contains(got, "next") {
		t.Errorf("the channel holds\n%s", got)
	}
}
