package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cli"
	"bundlectl.dev/pkg/channel"
)

// publisher is a user with a catalog of their own.
type publisher struct {
	*testenv.Shell
	catalog string
	// data is the folder that a backup of the catalog copies.
	data string
}

// onEachStore runs a test against a directory and against a registry.
func onEachStore(t *testing.T, test func(*testing.T, publisher)) {
	t.Run("directory", func(t *testing.T) { test(t, inDirectory(t)) })
	t.Run("registry", func(t *testing.T) {
		registry := testenv.StartRegistry(t)
		catalog := "oci://" + registry.Host + "/addons"
		data := filepath.Join(filepath.Dir(registry.Config), "data", "docker", "registry", "v2", "repositories", "addons")
		test(t, publisher{testenv.NewShell(t, "BUNDLECTL_CATALOG="+catalog), catalog, data})
	})
}

func inDirectory(t *testing.T) publisher {
	catalog := filepath.Join(t.TempDir(), "catalog")
	return publisher{testenv.NewShell(t, "BUNDLECTL_CATALOG="+catalog), catalog, catalog}
}

// try runs a line of bundlectl, in which no argument has a space.
func (p publisher) try(line string) testenv.Result {
	p.T.Helper()
	return p.Run("bundlectl", strings.Fields(line)...)
}

func (p publisher) do(line string) testenv.Result {
	p.T.Helper()
	return p.try(line).OK()
}

// source writes ADDON@VERSION with text in its one object.
func (p publisher) source(ref, text string, extra ...string) string {
	name, version, _ := strings.Cut(ref, "@")
	dir := p.Addon(name, version, extra...)
	testenv.WriteFile(p.T, filepath.Join(dir, "objects.yaml"),
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "+name+", namespace: default}\ndata: {text: "+text+"}\n")
	return dir
}

func (p publisher) push(refs ...string) {
	p.T.Helper()
	for _, ref := range refs {
		p.do("push --channel stable " + p.source(ref, "of-"+strings.ReplaceAll(ref, "@", "-")))
	}
}

// offers requires that stable's pick is ADDON@VERSION.
func (p publisher) offers(ref string, flags ...string) {
	p.T.Helper()
	name, _, _ := strings.Cut(ref, "@")
	var r channel.Resolution
	p.do("resolve --kubernetes 1.31 -o json " + name + " " + strings.Join(flags, " ")).JSON(&r)
	if got := r.Addons[len(r.Addons)-1].String(); got != ref {
		p.T.Errorf("the pick is %s, want %s", got, ref)
	}
}

// elsewhere is the same user on a machine that remembers nothing.
func (p publisher) elsewhere() publisher {
	other := *p.Shell
	other.Env = append(append([]string{}, p.Env...), "BUNDLECTL_STATE_DIR="+p.T.TempDir())
	p.Shell = &other
	return p
}

func (p publisher) signs() {
	p.do("key generate --out release")
	p.Env = append(p.Env, "BUNDLECTL_KEY="+p.Path("release.key"))
}

// backUp returns a function that restores the catalog as it is now.
func (p publisher) backUp() (restore func()) {
	p.T.Helper()
	backup := filepath.Join(p.T.TempDir(), "backup")
	if err := os.CopyFS(backup, os.DirFS(p.data)); err != nil {
		p.T.Fatal(err)
	}
	return func() {
		if err := errors.Join(os.Rename(p.data, backup+"-lost"), os.Rename(backup, p.data)); err != nil {
			p.T.Fatal(err)
		}
	}
}

// filesWith returns the files under dir that hold text, compressed or not.
func filesWith(t testing.TB, dir, text string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if r, notGzip := gzip.NewReader(bytes.NewReader(data)); notGzip == nil {
			data, err = io.ReadAll(r)
		}
		if bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestAYankCoversEveryBuildUntilItIsLifted(t *testing.T) {
	p := inDirectory(t)
	p.push("a@1.0.0", "a@1.1.0")
	p.do("push --channel stable --repack " + p.source("a@1.1.0", "second"))
	p.do("channel yank stable a@1.1.0 --reason bad").Prints("yank a@1.1.0 (bad)", "yank a@1.1.0+1 (bad)")
	p.offers("a@1.0.0")

	p.do("push --channel stable --repack "+p.source("a@1.1.0", "third")).Notes("a@1.1.0+2 stays yanked", "unyank")
	p.do("channel remove stable a@1.1.0 a@1.1.0+1 a@1.1.0+2")
	p.do("channel show stable").Prints("yanked and removed: bad")
	p.push("a@1.1.0")
	p.do("channel add stable a@1.1.0+1 a@1.1.0+2")
	p.offers("a@1.0.0")

	p.do("channel unyank stable a@1.1.0+1")
	p.offers("a@1.1.0+1")
	p.do("channel unyank stable a@1.1.0")
	p.offers("a@1.1.0+2")
	p.do("channel yank stable a@1.1.0+2 --reason worse").Notes("another build")
	p.do("channel yank stable a@1.1.0 --exact --reason worse")
	p.offers("a@1.1.0+1")

	// A yank of one build outlives its entry too, and can be lifted while that is gone.
	p.do("channel remove stable a@1.1.0+2")
	p.do("channel add stable a@1.1.0+2").Notes("stays yanked")
	p.do("channel remove stable a@1.1.0+2")
	p.do("channel unyank stable a@1.1.0+2")
	p.do("channel add stable a@1.1.0+2")
	p.offers("a@1.1.0+2")
}

func TestYankTakesARange(t *testing.T) {
	p := inDirectory(t)
	p.push("a@1.0.0", "a@1.1.0", "a@1.1.5+eks", "a@2.0.0-rc.1")
	p.Ctl("channel", "yank", "stable", "a@>=1.1 <2", "--reason", "bad")
	p.offers("a@2.0.0-rc.1")
	p.do("resolve a@<2 --kubernetes 1.31").Prints("1.0.0")
	p.try("channel yank stable a@3.x --reason bad").Fails(1, "a@3.x is not in channel stable", "1.1.5+eks")
	p.try("channel yank stable a --reason bad").Fails(2, "a version or a range")
	p.do("channel unyank --all-channels a@1.x")
	p.do("resolve a@^1 --kubernetes 1.31").Prints("1.1.5+eks")
}

func TestARestoredOriginIsRefusedUntilItIsRecovered(t *testing.T) {
	onEachStore(t, func(t *testing.T, p publisher) {
		p.signs()
		p.push("a@1.0.0", "a@2.0.0", "leak@1.0.0")
		restore := p.backUp()
		p.push("b@1.0.0")
		p.do("purge leak@1.0.0")
		p.do("channel yank stable a@2.0.0 --reason bad")
		reader, resolve := p.elsewhere(), "resolve a --kubernetes 1.31 --trust release.pub"
		reader.do(resolve)
		p.do("mirror " + p.catalog + " site")

		restore()
		p.try("push --channel stable "+p.source("c@1.0.0", "c")).Fails(4, "channel recover")
		p.elsewhere().push("c@1.0.0", "c@2.0.0", "c@3.0.0")
		reader.try(resolve).Fails(4, "forked", "channel recover")
		p.try("push --channel stable "+p.source("d@1.0.0", "d")).Fails(4, "forked")
		if r := p.try("mirror " + p.catalog + " site"); r.Code == 0 {
			t.Errorf("the mirror followed the fork: %v", r)
		}

		p.try("channel recover stable").Fails(2, "--from", "--sequence")
		p.do("channel recover stable --from site --dry-run").Prints("would change")
		reader.try(resolve).Fails(4, "forked")
		p.do("channel recover stable --from site").Prints("purged", "leak@1.0.0")
		for _, ref := range []string{"a@1.0.0", "b@1.0.0", "c@3.0.0"} {
			reader.offers(ref, "--trust release.pub")
		}
		p.try("pull leak@1.0.0").Fails(1, "purged")
		p.push("d@1.0.0")
		p.do("mirror " + p.catalog + " site")
		p.do("verify " + p.catalog)
	})
}

func TestRecoveryRepeatsThePurgeOfAVersionInNoChannel(t *testing.T) {
	p := inDirectory(t)
	p.push("a@1.0.0")
	p.do("push " + p.source("leak@1.0.0", "leak"))
	restore := p.backUp()
	p.do("purge leak@1.0.0")
	p.do("mirror " + p.catalog + " site")
	restore()
	p.do("channel recover stable --from site").Prints("purged", "leak@1.0.0")
	p.try("pull leak@1.0.0").Fails(1, "not found")
}

func TestAnOriginIsRecoveredWithNoCopy(t *testing.T) {
	p := inDirectory(t)
	p.signs()
	p.push("a@1.0.0", "a@2.0.0")
	restore := p.backUp()
	p.push("b@1.0.0")
	p.do("channel yank stable a@2.0.0 --reason bad")
	reader := p.elsewhere()
	reader.offers("a@1.0.0", "--trust release.pub")
	restore()
	reader.try("resolve a --kubernetes 1.31 --trust release.pub").Fails(4, "below 4", "channel recover")
	p.do("channel yank stable a@2.0.0 --reason bad --force")
	p.do("channel recover stable --sequence 4")
	reader.offers("a@1.0.0", "--trust release.pub")

	stranger := inDirectory(t)
	stranger.push("a@3.0.0")
	p.try("channel recover stable --from "+stranger.catalog).Fails(4, stranger.catalog)
}

func TestPromoteFinishesNoRolloutAndKeepsTheTargetsRange(t *testing.T) {
	p := inDirectory(t)
	p.do("push --channel alpha " + p.source("a@1.0.0", "one", `kubernetes: ">=1.28 <=1.31"`))
	p.do("channel promote alpha stable a")
	p.do("push --channel alpha --percent 10 " + p.source("a@2.0.0", "two"))
	p.try("channel promote alpha stable a@2.0.0").Fails(1, "10%", "--percent")
	p.do("channel promote alpha stable a").Prints("unchanged").Notes("a@2.0.0 was not promoted", "10%", "already has a@1.0.0")

	certify := func(name, versions string) { p.Ctl("channel", "add", name, "a@1.0.0", "--kubernetes", versions) }
	for _, newest := range []string{"1.32", "1.33"} {
		certify("alpha", ">=1.28 <="+newest)
		p.do("channel promote alpha stable a")
		p.do("resolve a --kubernetes " + newest)
	}
	certify("stable", ">=1.28 <=1.31") // the bundle's own, and still a decision of this channel
	p.do("channel promote alpha stable a@1.0.0").Notes("keeps the range")
	p.try("resolve a --kubernetes 1.32").Fails(3)

	p.do("channel promote alpha stable a@2.0.0 --percent 100")
	p.offers("a@2.0.0")
}

func TestAPushMendsLostContent(t *testing.T) {
	p := inDirectory(t)
	p.push("a@1.0.0")
	source := p.source("a@1.0.0", "of-a-1.0.0")
	for _, c := range []struct{ holding, flags string }{
		{"of-a-1.0.0", ""}, {"BundleConfig", ""}, {`"layers"`, ""}, {"of-a-1.0.0", "--repack"},
		{"of-a-1.0.0", "--standard-config-type"},
	} {
		if err := os.Remove(filesWith(t, filepath.Join(p.data, "blobs"), c.holding)[0]); err != nil {
			t.Fatal(err)
		}
		p.do("push --dry-run " + c.flags + " " + source).Prints("would repair")
		p.do("push " + c.flags + " " + source).Prints("repaired")
		p.do("verify " + p.catalog)
	}
	p.do("push " + source).Prints("unchanged")
}

func TestTheNextPushSetsAMovedTagRight(t *testing.T) {
	registry := testenv.StartRegistry(t)
	catalog := "oci://" + registry.Host + "/addons"
	p := publisher{Shell: testenv.NewShell(t, "BUNDLECTL_CATALOG="+catalog), catalog: catalog}
	p.push("a@1.0.0")
	loser, tag := p.source("a@1.0.0", "late"), registry.Host+"/addons/a:1.0.0"
	p.do("push " + loser + " oci://" + registry.Host + "/rival")
	want := p.Run("crane", "digest", tag).OK().Stdout
	for what, next := range map[string]func(){
		"a push of the same":  func() { p.do("push " + p.source("a@1.0.0", "of-a-1.0.0")).Prints("unchanged").Notes("had moved") },
		"a push of the loser": func() { p.try("push --channel alpha "+loser).Fails(1, "never changes") },
		"an add":              func() { p.do("channel add edge a@1.0.0").Notes("had moved") },
		"a push of the next":  func() { p.do("push " + p.source("a@1.1.0", "next")).Notes("had moved") },
	} {
		p.Run("crane", "copy", registry.Host+"/rival/a:1.0.0", tag).OK()
		next()
		if got := p.Run("crane", "digest", tag).OK().Stdout; got != want {
			t.Errorf("after %s, the tag names %s, want %s", what, got, want)
		}
	}
}

func TestPurgeRemovesAVersionForGood(t *testing.T) {
	onEachStore(t, func(t *testing.T, p publisher) {
		p.push("a@1.0.0")
		leak := p.source("a@2.0.0", "hunter2")
		p.do("push --channel stable --channel alpha " + leak)
		p.do("push " + p.source("a@2.0.0+1", "hunter2-again"))
		var pushed channel.Resolution
		p.do("resolve a --kubernetes 1.31 -o json").JSON(&pushed)
		p.do("mirror " + p.catalog + " site")

		p.try("purge a@3.0.0").Fails(1, "a@3.0.0 not found")
		p.do("purge a@2.0.0 --dry-run").Prints("would purge", "a@2.0.0+1")
		p.offers("a@2.0.0")
		p.do("purge a@2.0.0 --reason leaked").Prints("channel alpha", "channel stable", "a@2.0.0+1")
		p.do("purge a@2.0.0")
		p.offers("a@1.0.0")
		p.try("resolve a@2.0.0 --kubernetes 1.31").Fails(3, "purged", "leaked")
		p.try("pull a@2.0.0+1").Fails(1, "purged")
		for _, line := range []string{
			"push " + leak, "push --repack " + p.source("a@2.0.0", "clean"), "channel add edge a@2.0.0",
			"channel unyank stable a@2.0.0", "channel promote alpha edge a@2.0.0",
		} {
			p.try(line).Fails(1, "purged")
		}
		p.do("channel rollback stable --to 2")
		p.offers("a@1.0.0")
		p.do("gc " + p.catalog)
		p.do("verify " + p.catalog)

		if repository, ok := strings.CutPrefix(p.catalog, "oci://"); ok {
			p.Run("crane", "manifest", repository+"/a@"+string(pushed.Addons[0].Digest)).Fails(1)
			links, _ := os.ReadDir(filepath.Join(p.data, "a", "_layers", "sha256"))
			links = slices.DeleteFunc(links, func(d os.DirEntry) bool {
				_, err := os.Stat(filepath.Join(p.data, "a", "_layers", "sha256", d.Name(), "link"))
				return err != nil
			})
			if len(links) != 2 {
				t.Errorf("the repository serves %d blobs, want the two of a@1.0.0", len(links))
			}
		} else if left := filesWith(t, p.data, "hunter2"); len(left) > 0 {
			t.Errorf("the catalog still has it in %v", left)
		}
		p.do("mirror " + p.catalog + " site")
		if left := filesWith(t, p.Path("site"), "hunter2"); len(left) > 0 {
			t.Errorf("the mirror still has it in %v", left)
		}
	})
}

func TestPurgingOneBuildSparesTheRest(t *testing.T) {
	p := inDirectory(t)
	leak := p.source("a@1.0.0", "hunter2")
	p.do("push --channel stable " + leak)
	p.do("push --channel stable " + p.source("a@1.0.1", "hunter2"))
	p.do("push --channel stable " + p.source("b@1.0.0", "b", "requires: [{name: a, version: 1.0.0}]"))
	p.try("purge a@1.0.0 --exact").Fails(1, "b@1.0.0", "--force")
	p.do("purge a@1.0.0 --exact --force").Notes("has the very same: a@1.0.1")
	p.do("pull a@1.0.1").Prints("hunter2")
	p.try("push --repack "+leak).Fails(1, "same objects as a@1.0.0")
	p.do("push --repack " + p.source("a@1.0.0", "clean")).Prints("a@1.0.0+1")
}

func TestHistorySaysWhoAndWhy(t *testing.T) {
	p := inDirectory(t)
	var key cli.KeyReport
	p.do("key generate --out release -o json").JSON(&key)
	p.do("push --channel stable --key release.key --message first " + p.source("a@1.0.0", "one"))
	p.do("channel rollout stable a@1.0.0 --percent 0 --key release.key --message crashes")
	p.do("channel log stable").Prints(key.ID+"  add a@1.0.0: first", key.ID+"  rollout a@1.0.0 (halted: crashes)")
	p.do("channel show stable").Prints("halted: crashes")
	p.try("resolve a --kubernetes 1.31 --cluster one").Fails(3, `is halted: "crashes"`)
	p.do("channel rollout stable a@1.0.0 --percent 100 --key release.key")
	p.offers("a@1.0.0")
	p.try("channel sign stable --key release.key --message "+strings.Repeat("x", 1025)).Fails(2, "1024 bytes")
}
