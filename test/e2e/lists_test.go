package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

const listHeader = "apiVersion: bundlectl.dev/v1\nkind: AddonList\n"

func TestListsAndFlagsAreReadAsMeant(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	sh.Write("app/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: app\nversion: 1.0.0\n"+
		"images: [ghcr.example/org/chart:1.2]\n")
	sh.Write("app/app.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {url: 'oci://ghcr.example/org/chart'}\n")
	sh.Ctl("push", "app", "--channel", "stable")
	render := func(list string) testenv.Result {
		return sh.Run("bundlectl", "render", "--kubernetes", "1.31", "-f", sh.Write("addons.yaml", listHeader+list))
	}
	patched := func(patch string) string {
		return fmt.Sprintf("addons: [{name: app, patches: [{target: {kind: ConfigMap}, patch: %q}]}]", patch)
	}
	render("imageRegistry: inside.example\naddons: [{name: app}]").OK().Prints("oci://inside.example/ghcr.example/org/chart")
	render("imageRegistry:\naddons: [{name: app}]").Fails(1, "addons.yaml:3: imageRegistry is empty")
	render("addons:\n- name: app\n  version:").Fails(1, "addons.yaml:5: addons[0].version is empty")
	sh.Write("open/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: open\nversion: 1.0.0\nkubernetes:\n")
	sh.Run("bundlectl", "pack", "open").Fails(1, "bundlectl.yaml:5: kubernetes is empty")

	copies, aliases := "", "a0: &a0 [x, x]\n"
	for n := range 40 {
		copies += fmt.Sprintf("- {op: copy, from: /metadata, path: /metadata/k%d}\n", n)
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", n+1, n)
	}
	render(patched(copies)).Fails(1, "addons.yaml:3", "patches may add 2 MiB")
	render(patched(aliases)).Fails(1, "addons.yaml:3", "aliases expand")
	if err := errors.Join(os.WriteFile(sh.Path("huge"), nil, 0o600), os.Truncate(sh.Path("huge"), 5<<30)); err != nil {
		t.Fatal(err)
	}
	sh.Run("bundlectl", "render", "--lock", "huge").Fails(1, "larger than 8 MiB")

	sh.Run("bundlectl", "resolve", "app", "--kubernetes", "1.31", "--channel", "alpha", "--channel=stable").
		Fails(2, "--channel is given twice")
	sh.Run("bundlectl", "-o", "json", "channel", "show", "stable", "-otext").Fails(2, "--output is given twice")
	sh.Ctl("resolve", "app", "--kubernetes", "1.31", "--kubernetes=1.31")
	sh.Run("bundlectl", "render", "app", "--set", "a=1", "--set", "a=2").Fails(2, "two values")
	sh.Run("bundle-operator", "--resync", "1m", "--resync", "2m").Fails(2, "--resync is given twice")
}

// testInstallKeepsItsSource has a forgotten flag change neither the channel nor the check of signatures.
func testInstallKeepsItsSource(s *site) {
	push := func(name, version, channel string) {
		object := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {v: %s}\n", name, version)
		s.Ctl("push", s.Write(name+".yaml", object), "--name", name, "--version", version, "--channel", channel, "--key", "k.key")
	}
	s.Ctl("key", "generate", "--out", "k")
	push("slow", "1.0.0", "lts")
	push("slow", "2.0.0", "stable")
	s.Ctl("apply", "slow", "--channel", "lts", "--trust", "k.pub")
	s.ctl("apply", "slow").Fails(4, "installed from a signed channel", "--trust", "--allow-unverified")
	s.Ctl("resolve", "slow").Prints("1.0.0")
	s.Ctl("apply", "slow", "--trust", "k.pub").Prints("slow 1.0.0: unchanged")
	s.Ctl("apply", "slow", "--allow-unverified", "--channel", "stable").Prints("moved from 1.0.0")

	push("quick", "1.0.0", "lts")
	both := []string{
		"-f", s.Write("a.yaml", listHeader+"addons: [{name: slow}]"),
		"-f", s.Write("b.yaml", listHeader+"channel: lts\naddons: [{name: quick}]"),
	}
	s.Ctl(append([]string{"apply"}, both...)...).Prints("slow 2.0.0: unchanged", "quick 1.0.0: installed")
	s.Ctl(append([]string{"status"}, both...)...).Prints("slow", "quick")
	s.Ctl(append([]string{"delete"}, both...)...).Prints("slow 2.0.0: deleted", "quick 1.0.0: deleted")
}

// testInstallPlanWithMinimalRBAC has an account with nothing but the output of `rbac`
// run a hook, generate a secret, and follow an API that comes later.
func testInstallPlanWithMinimalRBAC(s *site) {
	testenv.Tool(s, "helm")
	s.Write("planned/chart/Chart.yaml", "apiVersion: v2\nname: planned\nversion: 1.0.0\n")
	s.Write("planned/chart/templates/all.yaml", `apiVersion: v1
kind: Secret
metadata: {name: "planned-{{ required "a site" .Values.site }}"}
data: {password: {{ randAlphaNum 16 | b64enc | quote }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: planned-hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
{{- if .Capabilities.APIVersions.Has "planned.example/v1" }}
---
apiVersion: planned.example/v1
kind: Probe
metadata: {name: planned, namespace: default}
{{- end }}
`)
	s.Write("planned/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nkubernetes: '1.34'\n"+
		"sources: [{path: chart, namespace: default}]\nparameters: [{name: site, chartValue: site}]\n")
	s.Ctl("push", "planned", "--channel", "stable")
	s.Ctl("push", s.Write("probes.yaml", `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: probes.planned.example}
spec: {group: planned.example, scope: Namespaced, names: {kind: Probe, plural: probes},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}
`), "--name", "probes", "--version", "1.0.0", "--channel", "stable")

	s.ctl("rbac", "planned").Fails(1, `parameter "site" is required`)
	s.Ctl("resolve", "planned", "probes", "-o", "json").Prints(`"addons": [` + "\n    {\n" + `      "name": "probes"`)
	account := "--kubeconfig=" + s.accountFor("planned", "planned", "--set", "site=eu", "--kubernetes", "1.34")
	if got := s.Ctl("apply", account, "planned", "--set", "site=eu").Prints("planned-eu").Stdout; strings.Contains(got, "Probe") {
		s.Errorf("a Probe is made before its API is served:\n%s", got)
	}
	s.kubectl("get", "configmap/planned-hook")
	s.Ctl("apply", "probes")
	s.Ctl("apply", account, "planned").Prints(`created     Probe "default/planned"`)
	s.Ctl("delete", account, "planned")
}
