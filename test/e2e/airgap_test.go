package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/testenv/fakegcs"
	"bundlectl.dev/internal/testenv/images"
	"bundlectl.dev/pkg/kube"
)

func TestMirrorTheCorpusEverywhere(t *testing.T) {
	first, second := testenv.StartPrivateRegistry(t), testenv.StartRegistry(t)
	gcs := fakegcs.Start(t)
	sh := testenv.NewShell(t, first.Login, gcs.Env)
	origin, inside := "oci://"+first.Host+"/addons", "oci://"+second.Host+"/addons"
	sh.PushCorpus(origin)
	s3, s3URL := testenv.StartMinIO(t).Bucket(t)
	gs, gsURL := gcs.Bucket()
	sh.Run("git", "init", "--quiet", "--bare", "--initial-branch=main", "site.git").OK()
	git := "git+file://" + sh.Path("site.git")

	for _, to := range []string{s3, gs} {
		sh.Ctl("mirror", origin, to, "--views", "channels")
	}
	sh.Ctl("mirror", origin, git)
	sh.Ctl("mirror", origin, "site.tar")
	sh.Ctl("mirror", "site.tar", inside)
	sh.Run("git", "clone", "--quiet", "site.git", "checkout").OK()
	originURL, _ := sh.Serve(origin)
	sh.Ctl("mirror", originURL, "directory")
	hosts := map[string]string{
		"nginx over a directory": testenv.StartNginx(t, sh.Path("directory")), "nginx over a checkout": testenv.StartNginx(t, sh.Path("checkout")),
		"MinIO": s3URL, "GCS": gsURL,
	}

	var names []string
	for _, a := range testenv.Addons(t) {
		if len(names) == 0 || names[len(names)-1] != a.Name {
			names = append(names, a.Name)
		}
	}
	// same compares a path on every host with the origin's server.
	same := func(path string) (found bool) {
		wantStatus, want := testenv.Get(t, originURL+path)
		for host, url := range hosts {
			if status, got := testenv.Get(t, url+path); status != wantStatus || (status == http.StatusOK && got != want) {
				t.Errorf("%s: %s gives %d and %d bytes, the origin %d and %d", path, host, status, len(got), wantStatus, len(want))
			}
		}
		return wantStatus == http.StatusOK
	}
	resolved := 0
	for minor := kube.OldestMinor; minor <= kube.NewestMinor(); minor++ {
		same(fmt.Sprintf("/channels/stable/1.%d/index.json", minor))
		for _, name := range names {
			path := fmt.Sprintf("/channels/stable/1.%d/%s", minor, name)
			if same(path+".yaml") && same(path+".json") && same(path+"/all.yaml") && same(path+"/crds.yaml") {
				resolved++
			}
		}
	}
	if resolved < 100 {
		t.Errorf("only %d pairs of minor and add-on resolve", resolved)
	}
	if resp, err := http.Head(s3URL + "/channels/stable/1.31/metallb.yaml"); err != nil || resp.Body.Close() != nil ||
		resp.Header.Get("Content-Type") != "application/yaml" || !strings.Contains(resp.Header.Get("Cache-Control"), "max-age=30") {
		t.Errorf("a view's headers in the bucket: %v, %v", resp, err)
	}
	sh.Ctl("verify", inside).Prints("sound mirror: 40 bundles")

	// The server serves from each kind of store.
	hosts = map[string]string{}
	for _, catalog := range []string{s3, gs, git, "site.tar", inside} {
		sh.Ctl("mirror", origin, catalog, "--dry-run", "--views", "channels")
		hosts[catalog], _ = sh.Serve(catalog)
	}
	for _, name := range names {
		same("/channels/stable/1.31/" + name + ".yaml")
	}

	// Relocated, no view names an image where it was.
	sh.Ctl("mirror", "site.tar", "relocated", "--views", "operator", "--image-registry", "inside.example/addons")
	relocated := 0
	for _, a := range testenv.Addons(t) {
		views, _ := filepath.Glob(sh.Path("relocated/operator/*/packages", a.Name, a.Version, "manifest.yaml"))
		if len(views) == 0 { // it runs on no minor that has views
			continue
		}
		relocated++
		text := testenv.ReadFile(t, views[0])
		for _, ref := range append(a.PodImages, a.OtherImageRefs...) {
			for i, before := range strings.Split(text, ref)[:strings.Count(text, ref)] {
				if word := before[strings.LastIndexAny(before, " \n\"'=")+1:]; !strings.HasPrefix(word, "inside.example/addons/") {
					t.Errorf("%s: mention %d of %s is not relocated: …%s", a, i+1, ref, before[max(0, len(before)-60):])
				}
			}
		}
	}
	if relocated < len(names) {
		t.Errorf("only %d versions have an operator's view", relocated)
	}
}

func TestASignedChannelCrossesTheGapWithNoKey(t *testing.T) {
	minio := testenv.StartMinIO(t)
	outside := testenv.NewShell(t)
	outside.Ctl("key", "generate", "--out", "release")
	outside.Ctl("key", "generate", "--out", "other")
	public, other := outside.Path("release.pub"), outside.Path("other.pub")
	outside.Ctl("push", outside.Addon("app", "1.0.0", `kubernetes: ">=1.30 <1.32"`), outside.Addon("lib", "1.0.0", `kubernetes: "1.31"`),
		"origin", "--channel", "stable", "--key", "release.key")
	outside.Run("bundlectl", "mirror", "origin", "site.tar", "--trust", other).Fails(4, "stable")
	if left, _ := os.ReadDir(outside.Dir); len(left) != 5 { // two pairs of keys, and the origin
		t.Errorf("a refused run left something among %v", left)
	}

	for _, part := range [][]string{nil, {"--addon", "app"}} {
		site := testenv.NewShell(t)
		outside.Ctl(append([]string{"mirror", "origin", site.Path("site.tar"), "--trust", public}, part...)...)
		bucket, bucketURL := minio.Bucket(t)
		site.Ctl("mirror", "site.tar", bucket, "--trust", public, "--views", "channels")
		site.Ctl("mirror", bucket, "www", "--trust", public, "--views", "channels")
		host := testenv.StartNginx(t, site.Path("www"))
		for _, catalog := range []string{"site.tar", bucket, bucketURL, host} {
			site.Ctl("verify", catalog, "--trust", public).Prints("sound mirror", "signed by a trusted key")
			site.Ctl("render", "app", "--catalog", catalog, "--kubernetes", "1.31", "--trust", public).Prints("app 1.0.0")
		}
		lib := site.Run("bundlectl", "render", "lib", "--catalog", host, "--kubernetes", "1.31", "--trust", public)
		if part == nil {
			lib.OK().Prints("lib 1.0.0")
		} else {
			lib.Fails(1, "not mirrored")
		}
		site.Ctl("mirror", host, "onward.tar", "--trust", public)
		// Having nothing to do is no reason to accept a head.
		site.Run("bundlectl", "mirror", host, "onward.tar", "--trust", other).Fails(4)
		site.Run("bundlectl", "verify", host, "--trust", other).Fails(4, "channel stable")

		view := "www/channels/stable/1.31/app.yaml"
		if err := os.Remove(site.Path(view)); err != nil {
			t.Fatal(err)
		}
		site.Write(view, "kind: Backdoor\n")
		if r := site.Run("bundlectl", "verify", host, "--trust", public).Fails(4, "channels/stable/1.31/app.yaml", "--repair"); r.Stdout != "" {
			t.Errorf("a failed check printed %q", r.Stdout)
		}
		site.Ctl("mirror", bucket, "www", "--views", "channels", "--repair")
		site.Ctl("verify", host, "--trust", public)
	}
}

func TestImagesCrossTheGapOnADiskAndThenInADelta(t *testing.T) {
	upstream, registry := testenv.StartRegistry(t), testenv.StartRegistry(t)
	sh, inside := testenv.NewShell(t), registry.Host+"/addons"
	base, platforms := images.Layer("base", 1<<20), []string{"linux/amd64", "linux/arm64"}
	release := func(version string) (digest string) {
		ref := upstream.Host + "/team/app:" + version
		digest = images.Push(t, ref, images.Index(version, platforms, base))
		source := sh.Addon("app", version, `kubernetes: ">=1.30"`)
		testenv.WriteFile(t, source+"/pod.yaml", fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: app, image: %q}]}}
---
{apiVersion: example.test/v1, kind: Cache, metadata: {name: app}, spec: {image: %[1]q}}`, ref+"@"+digest))
		sh.Ctl("push", source, "origin", "--channel", "stable")
		return digest
	}
	landed := func(version, digest string) {
		t.Helper()
		rendered := sh.Ctl("render", "app", "--catalog", "oci://"+inside, "--kubernetes", "1.31", "--image-registry", inside).Stdout
		ref := inside + "/" + strings.Replace(upstream.Host, ":", "-", 1) + "/team/app:" + version
		if strings.Count(rendered, ref+"@"+digest) != 2 || strings.Contains(rendered, upstream.Host) {
			t.Errorf("want %s twice and no outside registry in:\n%s", ref, rendered)
		}
		sh.Run("crane", "digest", ref).OK().Prints(digest)
		if _, got := images.Pull(t, ref+"@"+digest); len(got) != len(platforms) {
			t.Errorf("platforms: %v", got)
		}
	}
	one := release("1.0.0")
	sh.Ctl("mirror", "origin", "site.tar", "--images", "--dry-run").Prints("team/app:1.0.0", "1.1 MB")
	sh.Ctl("mirror", "origin", "site.tar", "--images")
	sh.Ctl("mirror", "site.tar", "oci://"+inside, "--receipt", "mirror.json")
	landed("1.0.0", one)

	two := release("2.0.0")
	var delta mirror.Report
	sh.Ctl("mirror", "origin", "delta.tar", "--images", "--since", "mirror.json", "-o", "json").JSON(&delta)
	if info, err := os.Stat(sh.Path("delta.tar")); err != nil || info.Size() > 100<<10 || delta.Images != (mirror.Tally{Copied: 1, Skipped: 1}) {
		t.Errorf("the delta carries more than is new: %+v (%v)", delta, err)
	}
	upstream.Stop()
	sh.Run("bundlectl", "mirror", "delta.tar", "elsewhere").Fails(1, "lacks its base", "nothing was changed")
	sh.Ctl("mirror", "delta.tar", "oci://"+inside)
	landed("2.0.0", two)
	sh.Ctl("verify", "oci://"+inside).Prints("2 bundles, 2 images")
	sh.Run("bundlectl", "mirror", "origin", "site.tar", "--images").Fails(1, upstream.Host+"/team/app:2.0.0", "used by app@2.0.0")
	sh.Ctl("render", "app", "--catalog", "site.tar", "--kubernetes", "1.31").Prints("app 2.0.0")
}
