package choose

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

// refusedByPolicy requires that a policy which allows only buckets stops an item.
func (w *fixture) refusedByPolicy(item string) {
	w.Helper()
	var err error
	w.sources.Network.Policy, err = trust.LoadPolicy(w.write("policy.yaml", "apiVersion: bundlectl.dev/v1\nkind: Policy\nallow: {schemes: [s3]}\n"))
	w.must(err)
	w.fails(item, trust.ErrUntrusted)
	w.sources.Network.Policy = nil
}

func (w *fixture) fails(item string, want error) {
	w.Helper()
	if _, err := w.resolve(item); !errors.Is(err, want) {
		w.Errorf("%s: got %v, want %v", item, err, want)
	}
}

func TestPathIsUnderThePolicy(t *testing.T) {
	w := newFixture(t)
	w.write("a.yaml", pod("a"))
	w.refusedByPolicy("{name: a, path: a.yaml}")
}

func TestURL(t *testing.T) {
	w := newFixture(t)
	var archive bytes.Buffer
	w.must(w.bundleOf("a@2.0.0").WriteArchive(&archive))
	web := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, found := map[string]string{"/a.yaml": pod("a"), "/a.tar": archive.String(), "/empty": "# nothing\n"}[r.URL.Path]
		if !found {
			rw.WriteHeader(http.StatusNotFound)
		}
		_, _ = rw.Write([]byte(body))
	}))
	defer web.Close()
	w.sources.Network.CAFile = w.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})))
	item := func(path, more string) string {
		return fmt.Sprintf("{name: a, url: %q, %s}", strings.Replace(web.URL, "//", "//me:hunter2@", 1)+path+"?token=hunter2", more)
	}
	if source := w.apply("a@0.0.0", item("/a.yaml", "digest: "+digest.FromString(pod("a")).String())).Addons[0].Source; source != web.URL+"/a.yaml" {
		t.Errorf("the source is recorded as %s", source)
	}
	w.apply("a@2.0.0", item("/a.tar", ""))
	w.fails(item("/a.tar", "digest: "+digest.FromString(pod("a")).Encoded()), bundle.ErrIntegrity)
	_ = w.refuses(item("/empty", ""), "no Kubernetes objects")
	if err := w.refuses(item("/absent", ""), "404"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the password shows in %v", err)
	}
	_ = w.refuses(strings.Replace(item("/a.yaml", ""), "https", "http", 1), "add a digest")
	w.refusedByPolicy(item("/a.yaml", ""))
}

func TestOCI(t *testing.T) {
	testenv.Isolate(t)
	w := newFixture(t)
	w.catalog = "oci://" + testenv.StartRegistry(t).Host + "/addons"
	w.push("stable", "a@1.0.0+2")
	item := func(reference string) string { return fmt.Sprintf("{name: a, oci: %q}", w.catalog+"/a"+reference) }
	pinned := w.apply("a@1.0.0+2", item(":1.0.0+2")).Addons[0].Digest
	w.apply("a@1.0.0+2", item(":moved@"+pinned.String()))
	_ = w.refuses(item(""), "HOST/PATH:VERSION")
	_ = w.refuses(item(":9.0.0"), "not found")
	_ = w.refuses(strings.Replace(item(":1.0.0_2"), "name: a", "name: b", 1), "the bundle there is a")
	w.refusedByPolicy(item(":1.0.0+2"))

	var err error
	w.sources.Network.Policy, err = trust.LoadPolicy(w.write("bound.yaml", fmt.Sprintf(
		"apiVersion: bundlectl.dev/v1\nkind: Policy\ncatalogs: [{catalog: %q, keys: [%[2]q]}, {catalog: 'https://127.0.0.1:1', keys: [%[2]q]}]\n",
		w.catalog, testenv.Root("pkg", "client", "testdata", "v1", "release.pub"))))
	w.must(err)
	w.fails(item(":1.0.0+2"), trust.ErrUntrusted)
	w.fails("{name: a, url: 'https://127.0.0.1:1/channels/stable/1.31/a.yaml'}", trust.ErrUntrusted)
	w.apply("a@1.0.0+2", item("@"+pinned.String()))
}

func TestGit(t *testing.T) {
	testenv.Isolate(t)
	w := newFixture(t)
	sh := testenv.NewShell(t)
	git := func(args ...string) string {
		return strings.TrimSpace(sh.Run("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.invalid"}, args...)...).OK().Stdout)
	}
	commit := func(name string) string {
		sh.Write("deploy/pod.yaml", pod(name))
		git("add", ".")
		git("commit", "-m", name)
		return git("rev-parse", "HEAD")
	}
	git("init")
	first := commit("first")
	git("tag", "v1")
	outside := w.write("outside/pod.yaml", pod("private"))
	w.must(os.Symlink(filepath.Dir(outside), sh.Path("link")))
	sh.Write("reach/bundlectl.yaml", fmt.Sprintf("apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: a\nversion: 1.0.0\nsources: [{path: %q}]\n", strings.Repeat("../", 9)+outside))
	sh.Write("broken/x.yaml", "a: [\n")
	commit("second")

	item := func(ref, path string) string {
		return fmt.Sprintf("{name: a, git: {url: %q, ref: %q, path: %s}}", "file://"+filepath.ToSlash(sh.Dir), ref, path)
	}
	for ref, want := range map[string]string{"HEAD": "second", "v1": "first", first: "first"} {
		if got := w.apply("a@0.0.0", item(ref, "deploy")).Addons[0].Objects[0].Name(); got != want {
			t.Errorf("at %q: got %s", ref, got)
		}
	}
	_ = w.refuses(item("v9", "deploy"), "v9")
	_ = w.refuses(item("v1", "absent"), "has no absent at v1")
	_ = w.refuses(item("HEAD", "broken"), ": broken/x.yaml:")
	w.fails(item("HEAD", "link"), trust.ErrUntrusted)
	w.fails(item("HEAD", "reach"), trust.ErrUntrusted)
	w.refusedByPolicy(item("HEAD", "deploy"))
}

func TestConfigMapsHoldALargeBundle(t *testing.T) {
	w := newFixture(t)
	noise := make([]byte, 500<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	objects, err := manifest.Parse("big.yaml", []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nbinaryData:\n  a: "+base64.StdEncoding.EncodeToString(noise)))
	w.must(err)
	b, err := bundle.New(bundle.Metadata{Name: "a", Version: "1.0.0"}, objects, bundle.Options{})
	w.must(err)
	parts, err := addon.ConfigMaps(b, "")
	w.must(err)

	cluster := map[string]map[string][]byte{}
	for _, o := range parts {
		if size := len(manifest.Encode([]manifest.Object{o})); size > 256<<10 {
			t.Errorf("%s has %d bytes, more than kubectl's annotation holds", o, size)
		}
		data := map[string][]byte{}
		data["bundle.tar.part"], _ = base64.StdEncoding.DecodeString(o.Get("binaryData", "bundle.tar.part").(string))
		for _, key := range []string{"parts", "digest"} {
			data[key] = fmt.Append(nil, o.Get("data", key))
		}
		cluster[o.Namespace()+"/"+o.Name()] = data
	}
	const item = "{name: a, configMap: {}}"
	_ = w.refuses(item, "no cluster")
	w.cluster.ConfigMaps = func(_ context.Context, namespace, name string) (map[string][]byte, error) {
		return cluster[namespace+"/"+name], nil
	}
	if a := w.apply("a@1.0.0", item).Addons[0]; a.Digest != b.Manifest.Digest || len(a.Reads) != 3 {
		t.Errorf("got %+v from %v", a.Record, a.Reads)
	}
	w.refusedByPolicy(item)
	cluster["kube-system/bundlectl.bundle.a.2"]["bundle.tar.part"][9]++
	w.fails(item, bundle.ErrIntegrity)
	_ = w.refuses("{name: a, configMap: {name: coredns}}", "holds no bundle")
}
