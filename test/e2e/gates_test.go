package e2e

import (
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

const userNamespace = `apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: default}
spec:
  replicas: 0
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      hostUsers: false
      hostNetwork: false
      containers: [{name: app, image: images.example/app:1, resources: {}}]
`

func TestFeatureGatesFromPackToApply(t *testing.T) {
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	resolve := func(addon, minor string) testenv.Result {
		return sh.Run("bundlectl", "resolve", addon, "--kubernetes", minor)
	}
	source := func(name, spec string) string {
		sh.Write(name+"/app.yaml", userNamespace)
		sh.Write(name+"/bundlectl.yaml",
			"apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: "+name+"\nversion: 1.0.0\n"+spec)
		return name
	}

	sh.Ctl("push", source("strict", ""), "catalog", "--channel", "stable")
	resolve("strict", "1.31").Fails(3, "hostUsers", "UserNamespacesSupport")
	resolve("strict", "1.33").OK()

	sh.Ctl("push", source("optional", "optionalFields: [hostUsers]\n"), "catalog", "--channel", "stable")
	resolve("optional", "1.24").Fails(3)
	resolve("optional", "1.31").OK().Notes("Kubernetes 1.31 drops spec.template.spec.hostUsers")
	if r := resolve("optional", "1.33").OK(); strings.Contains(r.Stderr, "hostUsers") {
		t.Errorf("a warning where the field is kept: %s", r.Stderr)
	}
	sh.Ctl("pack", source("misspelt", "optionalFields: [hostUser]\n"), "--out", "misspelt.tar").Notes(`"hostUser"`)

	// The gate is off on all of this one's range.
	old := source("old", "kubernetes: <1.32\n")
	sh.Run("bundlectl", "push", old, "catalog", "--channel", "stable").Fails(1, "UserNamespacesSupport", "--feature-gates")
	sh.Ctl("push", old, "catalog")
	sh.Run("bundlectl", "channel", "add", "stable", "old@1.0.0", "--feature-gates", "UserNamespace").Fails(2, "spelling")
	sh.Ctl("channel", "add", "stable", "old@1.0.0", "strict@1.0.0", "--feature-gates", "UserNamespacesSupport=true")
	sh.Ctl("push", old, "catalog", "--channel", "stable")
	sh.Ctl("channel", "add", "stable", "old@1.0.0", "--kubernetes", "<1.33")
	sh.Ctl("channel", "refresh", "stable").Prints("unchanged")
	resolve("old", "1.25").OK().Notes("UserNamespacesSupport")
	resolve("old", "1.32").OK()
	resolve("old", "1.24").Fails(3)
	sh.Ctl("channel", "add", "stable", "strict@1.0.0", "--feature-gates", "none").Prints("1.25-1.32", "nothing")

	// This cluster has the gate off after all.
	cluster := testenv.NewShell(t, testenv.StartAPIServer(t, "1.25").Env())
	applied := cluster.Ctl("apply", "old", "--catalog", sh.Path("catalog"))
	if want := `the cluster dropped spec.template.spec.hostUsers from Deployment`; !strings.Contains(applied.String(), want) {
		t.Errorf("want %q in %s", want, applied)
	}
}

func TestPackRefusesWhatNoClusterAccepts(t *testing.T) {
	sh := testenv.NewShell(t)
	sh.Write("app.yaml", strings.Replace(userNamespace, "resources: {}", "env: [{name: A}, {name: A}]", 1))
	sh.Run("bundlectl", "push", "app.yaml", "catalog", "--name", "app", "--version", "1.0.0").
		Fails(1, "app.yaml:12: ", `repeats name "A"`)
	sh.Ctl("inspect", "app.yaml").Notes(`repeats name "A"`)
}
