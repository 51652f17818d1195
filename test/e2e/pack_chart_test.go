package e2e

import (
	"os"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func TestAChartGoesFromInitToACatalog(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "helm")
	sh := testenv.NewShell(t)
	sh.Write("cni/Chart.yaml", "apiVersion: v2\nname: cni\nversion: 1.0.0\nkubeVersion: '>=1.29-0 <1.31-0'\n")
	sh.Write("cni/templates/all.yaml", `
apiVersion: v1
kind: ConfigMap
metadata: {name: cni}
data:
  cluster: {{ required "name the cluster" .Values.cluster | quote }}
  mode: {{ semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version | ternary "new" "old" }}
  {{- if .Capabilities.APIVersions.Has "watch.example/v1" }}
  watched: "yes"
  {{- end }}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {password: {{ randAlphaNum 16 | b64enc }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bye, annotations: {helm.sh/hook: pre-delete}}}
`)
	sh.Run("bundlectl", "pack", "cni").Fails(1, "name the cluster", "- {name: cluster, chartValue: cluster}")
	sh.Ctl("init", "cni", "--namespace", "net", "--create-namespace")
	sh.Ctl("pack", "cni").Prints("cni@1.0.0 into cni-1.0.0.tar", "for Kubernetes >=1.30 <1.31").
		Notes(`pre-delete hook ConfigMap "net/bye"`, "needs apply or the operator")
	sh.Ctl("push", "cni-1.0.0.tar", "catalog", "--channel", "stable")
	sh.Ctl("inspect", "cni@1.0.0", "--catalog", "catalog").Prints(
		">=1.29 <1.30  1.0.0+0.k8s-1-29-0", "cluster (string, required)", "if watch.example/v1 is served: changes ConfigMap",
		`ConfigMap "net/bye" on pre-delete (not in plain YAML)`, `Secret "net/login"`)
	for minor, mode := range map[string]string{"1.29": "old", "1.30": "new"} {
		sh.Ctl("render", "cni", "--catalog", "catalog", "--kubernetes", minor, "--set", "cluster=eu", "--partial").
			Prints("mode: "+mode, "cluster: eu", "kind: Namespace")
	}
}

func TestPushPublishesNothingThatWasMeantToStayOut(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Write("a/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: a\nversion: 1.0.0\n"+
		"exclude: [local.yaml]\nrequires: [{name: base}]\n")
	sh.Write("a/local.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: local}}")
	sh.Write("a/login.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: hunter2}}")
	sh.Run("bundlectl", "push", "a", "catalog").Fails(1, `Secret "login" holds a value under token`, "--public-secret")
	if _, err := os.Stat(sh.Path("catalog")); err == nil {
		t.Error("a catalog was written")
	}
	sh.Ctl("push", "a", "catalog", "--public-secret", "login", "--exclude", "*-test.yaml", "--requires", "more")
	sh.Ctl("inspect", "a@1.0.0", "--catalog", "catalog").Prints("1 object,", "base", "more")
}
