package choose

import (
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/customize"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func TestBadItemsAreRefusedWithTheirLine(t *testing.T) {
	w := newFixture(t)
	for item, phrase := range map[string]string{
		`{name: Metal}`:                                                          "Metal",
		`{name: a, namespce: b}`:                                                 `"namespace"`,
		`{name: a, version: }`:                                                   "version is empty",
		`{name: a, imageRegistry: ""}`:                                           "imageRegistry is empty",
		`{name: a, channel: ~}`:                                                  "channel is empty",
		`{name: a, enabled: }`:                                                   "enabled is empty",
		`{name: a, configMap: }`:                                                 "configMap is empty",
		`{name: a, url: "https://a.invalid", digest: }`:                          "digest is empty",
		`{name: a, git: {url: r, ref: " "}}`:                                     "git.ref is empty",
		`{name: a, requires: [{name: b, version: }]}`:                            "requires[0].version is empty",
		`{name: a, parameters: {role: }}`:                                        "parameters.role is empty",
		`{name: a, patches: [{patch: "a: b", target: {name: }}]}`:                "target.name is empty",
		`{name: a, ignoreFields: [{paths: [/a]}]}`:                               "takes a target and paths",
		`{name: a, ignoreFields: [{target: {kind: A}, paths: [spec.replicas]}]}`: "JSON pointer",
		`{name: a, version: soon}`:                                               "soon",
		`{name: a, channel: Stable}`:                                             "channel name",
		`{name: a, path: x, url: "https://a.invalid"}`:                           "both path and url",
		`{name: a, path: x, channel: alpha}`:                                     "do not apply",
		`{name: a, url: "ftp://a.invalid"}`:                                      "https://",
		`{name: a, digest: abc}`:                                                 "goes with url",
		`{name: a, url: "https://a.invalid", digest: 1}`:                         "not a SHA-256",
		`{name: a, git: {url: r, ref: --upload-pack=x}}`:                         "not a branch",
		`{name: a, git: {url: r, path: ../up}}`:                                  "leaves the repository",
		`{name: a, namespace: My_Space}`:                                         "not valid",
		`{name: a, labels: {bundlectl.dev/addon: b}}`:                            "reserved",
		`{name: a, labels: {team: a b}}`:                                         "not valid",
		`{name: a, imageRegistry: "https://me:pw@r"}`:                            "no scheme",
		`{name: a, patches: [{}]}`:                                               "empty",
		`{name: a, patches: [{path: absent.yaml}]}`:                              "absent.yaml",
		`{name: a, patches: [{patch: fix.yaml}]}`:                                "name a file with path",
		`{name: a, patches: [{patch: "spec: {}"}]}`:                              "needs a target",
		`{name: a, patches: [{patch: "[{op: remove, path: /a}]"}]}`:              "needs a target",
		`{name: a, patches: [{patch: "[{op: drop}]", target: {kind: A}}]}`:       "known op",
		`{name: a, patches: [{patch: "a: b", target: {name: "("}}]}`:             "target name",
		`{name: a, secrets: [{name: s}]}`:                                        "random or certificate",
		`{name: a, secrets: [{name: s, random: [{key: k, length: 2}]}]}`:         "from 8",
		`{name: a, secrets: [{name: s, random: [{key: k}, {key: k}]}]}`:          "twice",
		`{name: a, secrets: [{name: s, certificate: {}}]}`:                       "a service, dnsNames",
	} {
		_ = w.refuses(item, "addons.yaml:4", phrase)
	}
	_ = w.refuses("{name: a}\n- {name: a}", "addons.yaml:5", "listed twice")
}

func TestRemoteSpecsNameNoLocalPath(t *testing.T) {
	for _, address := range []string{"/srv/catalog", "catalog", "../c.tar", "file:///srv", "FILE:///srv", "git+file:///srv", `C:\catalog`, "ext::sh -c id"} {
		for _, spec := range []addon.Spec{{Catalog: address}, {Git: &addon.Git{URL: address}}} {
			if _, err := addon.Remote("a", spec); err == nil {
				t.Errorf("%q was let through in %+v", address, spec)
			}
		}
	}
	if _, err := addon.Remote("a", addon.Spec{Catalog: "oci://r.invalid/a", Patches: []addon.Patch{{Path: "/etc/passwd"}}}); err == nil {
		t.Error("a patch file was let through")
	}
	if _, err := addon.Remote("a", addon.Spec{Git: &addon.Git{URL: "git@host.invalid:team/repo"}}); err != nil {
		t.Error(err)
	}
}

// FuzzPatch holds that no patch, however malformed, does more than fail.
func FuzzPatch(f *testing.F) {
	for _, seed := range []string{
		"spec: {containers: [{name: main, $patch: delete}]}", "spec: {containers: [null]}", "spec: {containers: [[1]]}", "metadata: 1",
		"spec: {$setElementOrder/containers: [1]}", "spec: {$retainKeys: [{}]}", "$patch: replace", "[{op: move, from: /spec, path: /spec/a}]",
		`[{op: replace, path: "", value: 1}]`, "[{op: test, path: /a}]", "a: &a [*a]", "---\n---\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, patch string) {
		objects, _ := manifest.Parse("pod.yaml", []byte(pod("a")))
		b, _ := bundle.New(bundle.Metadata{Name: "a", Version: "1.0.0"}, objects, bundle.Options{})
		a, item := &addon.Addon{Bundle: b, Record: addon.Record{Customised: true}}, &addon.Item{}
		item.ImageRegistry, item.Patches = "r.invalid", []addon.Patch{{Patch: patch, Target: &addon.Target{Kind: "Pod"}}}
		if customize.Addons([]customize.Job{{Addon: a, Item: item}}, addon.Print) != nil {
			return
		}
		if _, err := manifest.Parse("patched", a.Manifest()); err != nil && !strings.Contains(patch, "List") {
			t.Errorf("the result cannot be read: %v", err)
		}
	})
}
