package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/internal/addon/plan"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// plannedMoves gives each move as "1.21: flannel 0.12.0 0.28.9".
func plannedMoves(r testenv.Result) string {
	var p plan.Plan
	r.JSON(&p)
	var moves []string
	for _, s := range p.Steps {
		for _, m := range s.Moves {
			moves = append(moves, s.From+": "+m.Name+" "+m.From+" "+m.To)
		}
	}
	return strings.Join(moves, "; ")
}

func TestAFleetOnTheCorpus(t *testing.T) {
	catalog := t.TempDir()
	testenv.NewShell(t).PushCorpus(catalog)
	shell := func(t *testing.T) *testenv.Shell { return testenv.NewShell(t, "BUNDLECTL_CATALOG="+catalog) }
	newest := kube.Minor(kube.NewestMinor()).String()

	t.Run("custom kinds order add-ons", func(t *testing.T) {
		sh := shell(t)
		var r channel.Resolution
		sh.Ctl("resolve", "kube-prometheus", "prometheus-operator", "--kubernetes", "1.34", "-o", "json").JSON(&r)
		if len(r.Addons) != 2 || r.Addons[0].Name != "prometheus-operator" || len(r.Warnings) != 0 {
			t.Errorf("got %+v", r)
		}
		sh.Ctl("resolve", "kube-prometheus", "--kubernetes", "1.34").Notes("prometheus-operator would")
		sh.Ctl("resolve", "dashboard", "--kubernetes", "1.31").Prints("3.0.0-alpha0").Notes("cert-manager.io/v1/Issuer")
	})

	t.Run("add-ons move before their APIs go", func(t *testing.T) {
		sh := shell(t)
		args := []string{"plan", "flannel", "metallb", "--from", "1.16", "--to", newest}
		sh.Ctl(args...).Prints("rbac.authorization.k8s.io/v1beta1, removed in Kubernetes 1.22", "PodSecurityPolicy").Notes("no upper bound is declared")
		got := plannedMoves(sh.Ctl(append(args, "-o", "json", "--lock-dir", "locks")...))
		if want := "1.21: flannel 0.12.0 0.28.9; 1.24: metallb 0.12.1 0.16.1"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		locked := sh.Ctl("render", "--lock", filepath.Join("locks", "1.21-to-1.22.lock")).Stdout
		if locked != sh.Ctl("render", "flannel@0.28.9", "metallb@0.12.1", "--kubernetes", "1.22").Stdout {
			t.Error("the step's lock renders other manifests than its versions do")
		}
		sh.Run("bundlectl", append(args, "--strict")...).Fails(3, "declares no upper bound")
	})

	t.Run("a gap blocks the plan", func(t *testing.T) {
		shell(t).Run("bundlectl", "plan", "ingress-nginx", "--from", "1.16", "--to", newest).
			Fails(3, "ingress-nginx blocks the step from 1.24 to 1.25").Prints("no newer version runs on both 1.24 and 1.25")
	})

	t.Run("diff leads with what can hurt", func(t *testing.T) {
		sh := shell(t)
		sh.Ctl("diff", "ingress-nginx@1.3.1", "ingress-nginx@1.9.6").Prints(
			`Job "ingress-nginx/ingress-nginx-admission-create": spec.template cannot be changed`, "endpointslices.discovery.k8s.io",
			"Kubernetes range: >=1.21 <1.25 -> >=1.25 <1.30", "@@ spec.template.spec.containers[controller]")
		var r diff.Report
		sh.Ctl("diff", "gateway-api@0.5.1", "gateway-api@1.0.0", "-o", "json").JSON(&r)
		if !slices.Contains(r.CRDVersions, diff.LostVersion{CRD: "gateways.gateway.networking.k8s.io", Version: "v1alpha2", How: "dropped", Stored: true}) {
			t.Errorf("got %+v", r.CRDVersions)
		}
	})
}

func TestDiffTakesSourcesFilesAndVersions(t *testing.T) {
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	old, next := sh.Addon("app", "1.0.0"), sh.Addon("app", "2.0.0")
	sh.Ctl("push", old, "catalog", "--channel", "stable")
	sh.Ctl("pack", next, "--out", "next.tar")
	sh.Ctl("diff", "app@1.0.0", old, "--exit-code").Prints("are the same")
	sh.Ctl("diff", "app@1.0.0", "next.tar").Prints("-  release: app 1.0.0\n+  release: app 2.0.0")
	sh.Stdin = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: default}, data: {release: \"\\e[2J\"}}"
	if r := sh.Run("bundlectl", "diff", next, "-", "--exit-code").Fails(1, "differ"); strings.Contains(r.Stdout, "\x1b") {
		t.Error("a manifest's escape sequence reached the terminal")
	}
	sh.Run("bundlectl", "diff", "-", "-").Fails(2, "only one side")
}

func TestPlanForAListAndForACluster(t *testing.T) {
	server := testenv.StartAPIServer(t, "1.25")
	sh := testenv.NewShell(t, server.Env())
	sh.Ctl("push", "--channel", "stable",
		sh.Addon("app", "1.0.0", `kubernetes: "<=1.26"`, "requires: [{name: shim}]"), sh.Addon("app", "2.0.0", `kubernetes: ">=1.26"`),
		sh.Addon("shim", "1.0.0", `kubernetes: "<=1.26"`), "catalog")
	sh.Ctl("push", "--channel", "alpha", sh.Addon("edge", "1.0.0", `kubernetes: "<=1.27"`), sh.Addon("edge", "2.0.0", `kubernetes: ">=1.27"`), "catalog")
	sh.Write("own.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: default}}")
	list := sh.Write("addons.yaml", `apiVersion: bundlectl.dev/v1
kind: AddonList
catalog: catalog
addons:
- {name: app, version: "1.x"}
- {name: edge, channel: alpha}
- {name: own, path: own.yaml}
`)
	const want = "1.26: app 1.0.0 2.0.0; 1.26: shim 1.0.0 ; 1.27: edge 1.0.0 2.0.0"
	listed := sh.Ctl("plan", "-f", list, "--to", "1.28", "-o", "json").Notes(`holds app to "1.x"`, "own does not come from the channel")
	if got := plannedMoves(listed); got != want {
		t.Errorf("for the list, got %s", got)
	}

	sh.Run("bundlectl", "plan", "--to", "1.28").Fails(1, "installed nothing")
	sh.Ctl("apply", "-f", list)
	sh.Run("bundlectl", "plan", "--to", "1.28").Fails(2, "pass --catalog", "app was installed from")
	if got := plannedMoves(sh.Ctl("plan", "--to", "1.28", "--catalog", "catalog", "-o", "json")); got != want {
		t.Errorf("for the cluster, got %s", got)
	}
	sh.Run("bundlectl", "plan", "--to", "1.25", "--catalog", "catalog").Fails(2, "not a later minor")
}
