package choose

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func TestNoDowngradeUnlessPinnedOrYanked(t *testing.T) {
	for name, c := range map[string]struct {
		edit       channel.Edit
		item, want string
		held       string
	}{
		"removed":    {channel.Edit{Op: channel.OpRemove}, "{name: a}", "lib@1.0.0 a@2.0.0", "channel stable does not have it"},
		"rolled out": {channel.Edit{Op: channel.OpRollout}, "{name: a}", "lib@1.0.0 a@2.0.0", "rollout"},
		"range":      {channel.Edit{}, "{name: a, version: '<2'}", "lib@1.0.0 a@2.0.0", "pin version 1.0.0"},
		"pinned":     {channel.Edit{}, "{name: a, version: 1.0.0}", "a@1.0.0", ""},
		"yanked":     {channel.Edit{Op: channel.OpYank, Reason: "bad"}, "{name: a}", "a@1.0.0", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t)
			w.push("stable", "a@1.0.0", "a@2.0.0 lib", "lib@1.0.0")
			w.apply("lib@1.0.0 a@2.0.0", "{name: a}")
			if c.edit.Op != "" {
				w.edit("a", "2.0.0", c.edit)
			}
			w.apply(c.want, c.item)
			if held := w.installed["a"].Held; !strings.Contains(held, c.held) || (held == "") != (c.held == "") {
				t.Errorf("held because %q", held)
			}
		})
	}
}

func TestAHeldAddonWhoseBundleIsGoneIsLeftAlone(t *testing.T) {
	w := newFixture(t)
	w.push("stable", "a@1.0.0", "a@2.0.0")
	w.apply("a@2.0.0", "{name: a}")
	w.edit("a", "2.0.0", channel.Edit{Op: channel.OpRemove})
	w.must(os.Remove(filepath.Join(w.catalog, "blobs", "sha256", w.installed["a"].Digest.Encoded())))
	if a := w.apply("a@2.0.0", "{name: a, namespace: b}").Addons[0]; a.Bundle != nil || a.Held == "" {
		t.Errorf("got %+v", a)
	}
}

func TestASetPinsItsMembers(t *testing.T) {
	w := newFixture(t)
	w.push("stable", "a@1.0.0", "a@2.0.0", "set@1.0.0 a@1.0.0", "set@2.0.0 a@2.0.0")
	w.apply("a@2.0.0 set@2.0.0", "{name: set}")
	w.apply("a@1.0.0 set@1.0.0", "{name: set, version: 1.0.0}")
	w.apply("a@2.0.0 set@2.0.0", "{name: set}")
	w.edit("set", "2.0.0", channel.Edit{Op: channel.OpRemove})
	w.apply("a@2.0.0 set@2.0.0", "{name: set}") // a set that is held holds its members
}

func TestWhatIsInstalledBindsTheChoice(t *testing.T) {
	w := newFixture(t)
	w.push("stable", "lib@1.0.0", "lib@2.0.0", "app@1.0.0 lib@<2", "app@2.0.0 lib@>=2")
	w.apply("lib@1.0.0", "{name: lib, version: 1.0.0, namespace: custom}")
	w.apply("app@1.0.0", "{name: app}") // lib was asked for by name, and keeps its version and namespace
	w.apply("lib@1.0.0", "{name: lib, namespace: custom}")
	if s := w.apply("lib@2.0.0", "{name: lib, version: 2.0.0, namespace: custom}"); !strings.Contains(strings.Join(s.Warnings, ""), "app, which is installed, requires lib@<2") {
		t.Errorf("got the warnings %q", s.Warnings)
	}
	w.apply("lib@2.0.0 app@2.0.0", "{name: app}", "{name: lib, namespace: custom}")

	bare, _ := addon.Of("lib")
	if _, err := w.objects(bare); err == nil || !strings.Contains(err.Error(), "would undo") {
		t.Errorf("a bare name over a customised add-on gave %v", err)
	}
}

func TestADependencyTakesTheImageRegistry(t *testing.T) {
	w := newFixture(t)
	w.push("stable", "lib@1.0.0", "app@1.0.0 lib", "other@1.0.0 lib")
	w.apply("lib@1.0.0 app@1.0.0", "{name: app, imageRegistry: inside.invalid}")
	if lib := w.apply("lib@1.0.0 other@1.0.0", "{name: other}").Addons[0]; !lib.Implied || lib.ImageRegistry != "inside.invalid" {
		t.Errorf("got %+v", lib.Record)
	}
}

func TestSourcesMix(t *testing.T) {
	w := newFixture(t)
	w.push("stable", "app@1.0.0 own@>=1", "app@2.0.0 own@>=2", "lib@1.0.0", "lib@2.0.0")
	w.push("alpha", "tool@1.0.0 lib")
	w.write("own/pod.yaml", pod("own"))
	w.write("own/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: own\nversion: 1.5.0\nrequires: [{name: lib, version: '<2'}]\n")
	s := w.apply("lib@1.0.0 tool@1.0.0 own@1.5.0 app@1.0.0", "{name: tool, channel: alpha}", "{name: app}", "{name: own, path: own}", "{name: old, enabled: no}")
	if len(s.Off) != 1 || len(s.Heads) != 2 {
		t.Errorf("got %+v", s)
	}
	_ = w.refuses("{name: app}\n- {name: own, path: own, enabled: false}", "addons.yaml:5", "switched off, but app requires it")
	_ = w.refuses("{name: own, path: own, version: '>=2'}", "version 1.5.0, not >=2")
	_ = w.refuses("{name: own, path: own, requires: [{name: app}]}\n- {name: app}", "cycle")
}

func TestADirectReferenceMustFit(t *testing.T) {
	w := newFixture(t)
	w.write("old.yaml", "apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata: {name: old}\n---\n"+pod("old"))
	if err := w.refuses("{name: old, path: old.yaml}", "not on 1.31", "policy/v1beta1"); !errors.Is(err, channel.ErrNothingFits) {
		t.Errorf("got %v", err)
	}
	w.apply("old@0.0.0", `{name: old, path: old.yaml, patches: [{patch: "$patch: delete", target: {kind: PodSecurityPolicy}}]}`)
	w.cluster.Kubernetes = kube.Minor(24)
	w.apply("old@1.2.0", "{name: old, path: old.yaml, version: 1.2.0}")

	w.write("new/pod.yaml", pod("old"))
	w.write("new/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: old\nversion: 3.0.0\nupgradeFrom: '>=2'\n")
	_ = w.refuses("{name: old, path: new}", "upgrades only from >=2, and 1.2.0 is installed")
}

func TestWithOtherVersions(t *testing.T) {
	w := newFixture(t)
	w.push("stable", "lib@1.0.0", "lib@2.0.0", "app@1.0.0 lib@1", "app@2.0.0 lib@2", "gone@1.0.0")
	list, err := addon.Parse("addons.yaml", []byte(header+"addons: [{name: app, version: 2.0.0}, {name: gone, enabled: false}]"))
	w.must(err)
	lists, err := list.With("lib@1.0.0", "app@1.0.0", "gone@1.0.0", "app@2.0.0")
	w.must(err)
	got := ""
	for _, other := range lists {
		selection, err := w.objects(other)
		w.must(err)
		for _, a := range selection.Addons {
			got += a.Name + "@" + a.Version + " "
		}
	}
	if want := "lib@1.0.0 app@1.0.0 gone@1.0.0 lib@2.0.0 app@2.0.0 "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
