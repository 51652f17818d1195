package mirror_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/testenv/images"
	"bundlectl.dev/pkg/manifest"
)

// user runs the real programs.
type user struct {
	*testenv.Shell
	t *testing.T
}

func newUser(t *testing.T) user { return user{testenv.NewShell(t), t} }

func (u user) push(catalog, channel, ref, image string, flags ...string) {
	u.t.Helper()
	name, version, _ := strings.Cut(ref, "@")
	file := u.Write(ref+".yaml", fmt.Sprintf(
		"{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: c, image: %q}]}}\n", name, image))
	u.Ctl(append([]string{
		"push", file, catalog, "--name", name, "--version", version, "--kubernetes", "1.31", "--channel", channel,
	}, flags...)...)
}

func (u user) fails(status int, phrase string, args ...string) {
	u.t.Helper()
	u.Run("bundlectl", args...).Fails(status, phrase)
}

func (u user) wantImage(path, image string) {
	u.t.Helper()
	if got := testenv.ReadFile(u.t, u.Path(path)); !strings.Contains(got, "image: "+image+"\n") {
		u.t.Errorf("%s should name %s:\n%s", path, image, got)
	}
}

func (u user) wantAbsent(path string) {
	u.t.Helper()
	if _, err := os.Stat(u.Path(path)); err == nil {
		u.t.Errorf("%s is there", path)
	}
}

func TestAMirrorRemembersItsViews(t *testing.T) {
	u := newUser(t)
	u.push("origin", "stable", "app@1.0.0", "a.test/app:1")
	u.push("origin", "beta", "app@1.0.0", "a.test/app:1")
	u.Ctl("mirror", "origin", "site", "--image-registry", "inside.test/x", "--views", "channels,kops")
	u.push("origin", "stable", "app@2.0.0", "a.test/app:2")
	u.Ctl("mirror", "origin", "site")
	u.wantImage("site/channels/stable/1.31/app.yaml", "inside.test/x/a.test/app:2")
	u.wantAbsent("site/operator")
	u.Ctl("mirror", "origin", "site").Prints("up to date")

	// Flags for one channel change no other, then or later.
	u.Ctl("mirror", "origin", "site", "--channel", "stable", "--image-registry", "other.test", "--views", "channels")
	for range 2 {
		u.wantImage("site/channels/stable/1.31/app.yaml", "other.test/a.test/app:2")
		u.wantImage("site/channels/beta/1.31/app.yaml", "inside.test/x/a.test/app:1")
		u.wantAbsent("site/kops/stable")
		u.Ctl("verify", "site")
		u.Ctl("mirror", "origin", "site", "--repair")
	}
	u.Ctl("mirror", "origin", "site", "--image-registry", "none")
	u.wantImage("site/channels/beta/1.31/app.yaml", "a.test/app:1")
}

func TestAMirrorKeepsUpWithItsImages(t *testing.T) {
	u := newUser(t)
	outside, inside := testenv.StartRegistry(t).Host, testenv.StartRegistry(t).Host
	refs := []string{outside + "/team/deep/app:1", outside + "/team/deep_app:2", outside + "/team/app:3"}
	for _, ref := range refs {
		images.Push(t, ref, images.Index(ref, platforms))
	}
	site := "oci://" + inside + "/site"
	u.push("origin", "stable", "app@1.0.0", refs[0])
	u.Ctl("mirror", "origin", "first.tar", "--images", "--platform", "linux/arm64")
	u.Ctl("mirror", "first.tar", site)
	u.Ctl("mirror", "first.tar", site, "--image-layout", "flat", "--receipt", "mirror.json").
		Prints("--image-registry '" + inside + "/site?layout=flat'")
	u.Ctl("mirror", "origin", "direct", "--images", "--platform", "linux/arm64")

	u.push("origin", "stable", "app@2.0.0", refs[1])
	u.Ctl("mirror", "origin", "delta.tar", "--since", "mirror.json")
	u.Ctl("mirror", "delta.tar", site)
	u.Ctl("mirror", "origin", "direct")
	u.Ctl("mirror", site, "onward")
	for _, catalog := range []string{site, "direct", "onward"} {
		u.Ctl("verify", catalog).Prints("2 images")
	}
	for _, ref := range refs[:2] {
		flat := manifest.Relocate(ref, inside+"/site"+manifest.FlatLayout)
		if _, got := images.Pull(t, flat); fmt.Sprint(got) != "[linux/arm64]" || strings.Count(flat, "/") != 2 {
			t.Errorf("%s has %v", flat, got)
		}
	}
	u.Ctl("render", "app", "--catalog", site, "--kubernetes", "1.31", "--image-registry", inside+"/site?layout=flat").
		Prints(manifest.Relocate(refs[1], inside+"/site"+manifest.FlatLayout))

	u.push("origin", "stable", "app@3.0.0", refs[2])
	u.Ctl("mirror", "origin", "bare.tar")
	u.Ctl("mirror", "bare.tar", site).Notes("will lack")
	u.fails(4, "app@3.0.0: it names the image "+refs[2], "verify", site)
	u.Ctl("mirror", "origin", site, "--images")
	u.Ctl("verify", site)
}

func TestASignedMirrorTakesNoUnsignedHead(t *testing.T) {
	u := newUser(t)
	u.Ctl("key", "generate", "--out", "release")
	u.push("signed", "stable", "app@1.0.0", "a.test/app:1", "--origin", "one", "--key", "release.key")
	u.Ctl("mirror", "signed", "site", "--receipt", "mirror.json")
	other := newUser(t)
	other.push(u.Path("rebuilt"), "stable", "app@1.0.0", "a.test/app:1", "--origin", "one")
	other.push(u.Path("rebuilt"), "stable", "app@2.0.0", "a.test/app:2")
	u.fails(4, "is signed in", "mirror", "rebuilt", "site")
	u.fails(4, "is signed in the site", "mirror", "rebuilt", "delta.tar", "--since", "mirror.json")
	u.Ctl("verify", "site", "--trust", "release.pub")
}

func TestAMirrorOntoItsSourceIsRefused(t *testing.T) {
	u := newUser(t)
	host := testenv.StartRegistry(t).Host
	for _, catalog := range []string{"origin", "oci://" + host + "/origin"} {
		u.push(catalog, "stable", "a@1.0.0", "a.test/a:1")
		u.push(catalog, "stable", "b@1.0.0", "a.test/b:1")
	}
	u.Ctl("mirror", "origin", "site.tar")
	u.Ctl("mirror", "origin", "site")
	if err := os.Symlink("origin", u.Path("link")); err != nil {
		t.Fatal(err)
	}
	server, _ := u.Serve("origin")
	for _, pair := range [][2]string{
		{"origin", "./origin/"}, {"link", u.Path("origin")}, {"file://" + u.Path("site"), "site"},
		{"site.tar", "./site.tar"}, {server, "origin"}, {"oci://" + host + "/origin/", "oci://" + host + "/origin"},
		{"oci://" + testenv.StartProxy(t, host).Host + "/origin", "oci://" + host + "/origin"},
	} {
		u.fails(2, "the same catalog", "mirror", pair[0], pair[1], "--force", "--prune", "--addon", "b")
		u.Ctl("verify", pair[1]).Prints("2 bundles")
	}
}

func TestMirrorsDropAPurgedVersion(t *testing.T) {
	u := newUser(t)
	registry := "oci://" + testenv.StartRegistry(t).Host + "/site"
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		u.push("origin", "stable", "app@"+version, "a.test/app:"+version)
	}
	runAll := func() {
		for _, pair := range [][2]string{{"origin", "site"}, {"site", "site.tar"}, {"site.tar", registry}} {
			u.Ctl("mirror", pair[0], pair[1])
			u.Ctl("verify", pair[1])
		}
	}
	runAll()
	u.Ctl("channel", "remove", "stable", "app@1.0.0", "--catalog", "origin")
	runAll()
	for i, version := range []string{"1.0.0", "3.0.0"} { // the first is in no channel
		u.Ctl("purge", "app@"+version, "--catalog", "origin", "--reason", "leak")
		runAll()
		for _, catalog := range []string{"site", "site.tar", registry} {
			u.Ctl("verify", catalog).Prints(fmt.Sprintf(": %d bundle", 2-i))
		}
		u.Run("grep", "-r", "a.test/app:"+version, "site", "site.tar").Fails(1)
	}
}

func TestOneChannelGivesOneArchive(t *testing.T) {
	u := newUser(t)
	host := testenv.StartRegistry(t).Host
	for i := range 4 {
		ref := fmt.Sprintf("%s/app:%d", host, i)
		images.Push(t, ref, images.Index(ref, platforms))
		u.push("origin", "stable", fmt.Sprintf("app%d@1.0.0", i), ref)
		u.Ctl("mirror", "origin", "grown.tar", "--images", "--prune")
	}
	u.Ctl("mirror", "origin", "first.tar", "--images", "--prune")
	time.Sleep(time.Second) // which is what a tar header counts in
	u.Ctl("mirror", "origin", "second.tar", "--images", "--prune")
	for _, name := range []string{"second.tar", "grown.tar"} {
		if testenv.ReadFile(t, u.Path(name)) != testenv.ReadFile(t, u.Path("first.tar")) {
			t.Errorf("%s differs from first.tar", name)
		}
	}
}

func TestVerifyThroughAServer(t *testing.T) {
	u := newUser(t)
	u.push("origin", "stable", "app@1.0.0", "a.test/app:1")
	u.push("origin", "stable", "app@2.0.0", "a.test/app:2")
	u.push("origin", "beta", "lib@1.0.0", "a.test/lib:1")
	u.Ctl("channel", "remove", "stable", "app@1.0.0", "--catalog", "origin")
	u.Ctl("mirror", "origin", "site")
	for _, catalog := range []string{"origin", "site"} {
		server, _ := u.Serve(catalog, "--channel", "stable", "--image-registry", "inside.test")
		u.Ctl("verify", server).Notes("this is a server")
	}

	// A write that came late has moved a version's tag.
	u.Write("origin/packages/app/2.0.0/bundle.json", testenv.ReadFile(t, u.Path("origin/packages/app/1.0.0/bundle.json")))
	u.fails(4, "app@2.0.0: its tag 2.0.0 names", "verify", "origin")
}

func TestReportsCountViews(t *testing.T) {
	u := newUser(t)
	u.Write("big.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: "+strings.Repeat("a", 1e5)+"}}")
	u.Ctl("push", "big.yaml", "origin", "--name", "big", "--version", "1.0.0", "--channel", "stable")
	u.fails(1, "--views", "mirror", "origin", "site", "--max-files", "20")
	u.wantAbsent("site")

	var dry, done mirror.Report
	u.Ctl("mirror", "origin", "site", "--dry-run", "-o", "json").JSON(&dry)
	u.Ctl("mirror", "origin", "site", "-o", "json").JSON(&done)
	var size int64
	var files int
	err := filepath.Walk(u.Path("site"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size, files = size+info.Size(), files+1
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	const ownFiles = 8 // such as the head and the receipt
	for _, r := range []mirror.Report{dry, done} {
		if told := r.Bytes + r.ViewBytes; told > size || told < size*99/100 || r.Files > files || r.Files < files-ownFiles {
			t.Errorf("the report has %d bytes in %d files, and the mirror %d in %d", told, r.Files, size, files)
		}
	}
}
