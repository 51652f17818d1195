package e2e

import (
	"os"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// TestWhatV1StoredStillOpens reads files that must never be written again: they
// stand for what users have kept since the first release.
func TestWhatV1StoredStillOpens(t *testing.T) {
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	if err := os.CopyFS(sh.Dir, os.DirFS(testenv.Root("pkg", "client", "testdata", "v1"))); err != nil {
		t.Fatal(err)
	}
	want := testenv.ReadFile(t, sh.Path("base-1.31.yaml"))
	for _, args := range [][]string{{"base", "--kubernetes", "1.31"}, {"--lock", "base-1.31.lock"}} {
		if got := sh.Ctl(append([]string{"render", "--trust", "release.pub"}, args...)...).Stdout; got != want {
			t.Errorf("render %v gave\n%s", args, got)
		}
	}
	sh.Ctl("resolve", "heartbeat", "--kubernetes", "1.24", "--trust", "release.pub").Prints("1.0.0")
	sh.Ctl("channel", "show", "alpha").Prints("yanked: a fixture needs one", "rolled out to 10%")
	sh.Ctl("channel", "log", "alpha").Prints("yank heartbeat@1.0.0", "add heartbeat@2.0.0")
	if got := sh.Ctl("pull", "heartbeat@2.0.0").Stdout; !strings.Contains(want, got) {
		t.Errorf("pull gave\n%s", got)
	}
	sh.Ctl("push", "heartbeat-2.0.0.tar").Prints("unchanged")
	sh.Ctl("push", sh.Addon("app", "1.0.0"), "--channel", "alpha").Prints("sequence 4")
}
