package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
)

// TestInstall shares one API server among all that `apply` must show. No
// kubelet runs, so a test that needs a healthy workload sets its status.
func TestInstall(t *testing.T) {
	t.Parallel()
	server := testenv.StartAPIServer(t, "1.34")
	admin := func(t *testing.T) *site { return newSite(t, server) }
	t.Run("list", func(t *testing.T) { testInstallList(admin(t)) })
	t.Run("killed", func(t *testing.T) { testInstallKilled(admin(t)) })
	t.Run("versions", func(t *testing.T) { testInstallVersions(admin(t)) })
	t.Run("adopt", func(t *testing.T) { testInstallAdopts(admin(t)) })
	t.Run("configmaps", func(t *testing.T) { testInstallFromConfigMaps(admin(t)) })
	t.Run("source", func(t *testing.T) { testInstallKeepsItsSource(admin(t)) })
	t.Run("plan", func(t *testing.T) { testInstallPlanWithMinimalRBAC(admin(t)) })
	// Last, since the CRDs that it leaves slow every start of kubectl and Helm.
	t.Run("corpus", func(t *testing.T) { testInstallCorpus(admin(t)) })
}

func testInstallList(s *site) {
	s.Ctl("push", s.webAddon("shop", "1.0.0", []string{"old"}), s.catalog, "--channel", "stable")
	list := func(enabled bool) string {
		return s.Write("addons.yaml", fmt.Sprintf(`apiVersion: bundlectl.dev/v1
kind: AddonList
addons:
- name: shop
  enabled: %t
  namespace: store
  patches:
  - target: {kind: Deployment}
    patch: '[{op: add, path: /spec/minReadySeconds, value: 7}]'
  secrets:
  - {name: session, random: [{key: key}]}
`, enabled))
	}
	s.ctl("status", "-f", list(true)).Fails(1, "not healthy: shop").Prints("NotInstalled")
	s.Ctl("apply", "-f", list(true)).Prints("shop 1.0.0: installed", `created     Deployment "store/web"`)
	s.Ctl("status", "-f", list(false)).Notes("no add-ons")
	s.ctl("apply", "addons.yaml").Fails(2, "pass -f addons.yaml")
	s.ctl("status", "shop").Fails(1).Prints(`Progressing: Deployment "store/web"`)
	s.ctl("apply", "-f", list(true), "--wait", "--timeout", "100ms").Fails(1, `not healthy: Deployment "store/web"`)
	s.makeReady("store")
	s.Ctl("apply", "-f", list(true), "--wait").Prints("shop 1.0.0: unchanged", "shop is healthy")
	s.Ctl("status", "-f", list(true), "--wait").Prints("True")
	secret := func() string { return s.kubectl("get", "-n", "store", "secret/session", "-o", "jsonpath={.data.key}") }
	key := secret()

	s.Ctl("push", s.webAddon("shop", "2.0.0", []string{"new"}), s.catalog, "--channel", "stable")
	s.ctl("apply", "shop").Fails(1, "which this would undo")
	s.ctl("apply", "--prune", "-f", s.Write("cut.yaml", "apiVersion: bundlectl.dev/v1\nkind: AddonList\naddons: []\n")).Fails(2, "not empty")
	s.Ctl("apply", "-f", list(true), "--dry-run").Prints("moved from 1.0.0 (dry run)", "+      - image: registry.invalid/web:2.0.0", `deleted     ConfigMap "store/old"`)
	if got := fmt.Sprint(s.changes("apply", "-f", list(true))); got != "[created ConfigMap new configured Deployment web deleted ConfigMap old]" || key == "" || secret() != key {
		s.Errorf("the upgrade did %s, and the key went from %q to %q", got, key, secret())
	}
	s.Ctl("apply", "-f", list(false)).Prints("shop 2.0.0: deleted", `kept        Namespace "store": --delete-namespaces`)
	if left := s.kubectl("get", "-n", "store", "deployments,configmaps,secrets", "-o", "name"); left != "" {
		s.Errorf("left behind: %s", left)
	}
}

// testInstallKilled ends the real process, with no warning, in the middle of an upgrade's writes.
func testInstallKilled(s *site) {
	s.Ctl("push", s.webAddon("crash", "1.0.0", []string{"a1", "b1"}), s.webAddon("crash", "2.0.0", []string{"a2", "b2"}),
		s.webAddon("crash", "3.0.0", []string{"a3"}), s.catalog, "--channel", "stable")
	s.Ctl("apply", "crash@1.0.0")

	var process atomic.Pointer[os.Process]
	kubeconfig := s.behind(s.config, func(_ http.ResponseWriter, r *http.Request) bool {
		fatal := r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/deployments/web") && !r.URL.Query().Has("dryRun")
		return fatal && process.Load().Kill() == nil
	})
	cmd := s.Command("bundlectl", "apply", "crash@2.0.0", "--kubeconfig", kubeconfig)
	s.must(cmd.Start())
	process.Store(cmd.Process)
	_ = cmd.Wait()

	configMaps := func() string {
		return s.kubectl("get", "-n", "crash", "configmaps", "-o", "jsonpath={..metadata.name}")
	}
	if got := configMaps(); got != "a1 a2 b1 b2" {
		s.Fatalf("the kill left %q, which is not halfway", got)
	}
	s.ctl("status", "crash").Fails(1).Prints("Incomplete: the apply of 2.0.0 has not finished")
	if s.Ctl("apply", "crash"); configMaps() != "a3" {
		s.Errorf("the next apply left %q", configMaps())
	}
}

func testInstallVersions(s *site) {
	s.Ctl("push", s.Addon("steps", "1.0.0"), s.Addon("steps", "2.0.0"), s.Addon("steps", "3.0.0", "upgradeFrom: '>=2'"), s.catalog, "--channel", "stable")
	s.Ctl("apply", "steps@1.0.0")
	s.Ctl("apply", "steps").Prints("steps 2.0.0: moved from 1.0.0").Notes("steps@3.0.0 was passed over")
	s.Ctl("apply", "steps").Prints("steps 3.0.0: moved from 2.0.0")

	s.Ctl("channel", "remove", "stable", "steps@3.0.0")
	s.Ctl("apply", "steps").Prints("steps 3.0.0: unchanged")
	s.Ctl("status", "steps").Prints("3.0.0 stays although channel stable does not have it")
	s.Ctl("apply", "steps@2.0.0").Prints("moved from 3.0.0")
	s.Ctl("channel", "yank", "stable", "steps@2.0.0", "--reason", "it leaks")
	s.Ctl("apply", "steps").Prints("steps 1.0.0: moved from 2.0.0")
	s.ctl("apply", "steps@9").Fails(3)

	// The cluster's place in a rollout follows from the UID of kube-system.
	id, share := s.kubectl("get", "namespace/kube-system", "-o", "jsonpath={.metadata.uid}"), 1
	for !(&channel.Entry{Version: "1.1.0", Rollout: &share}).OfferedTo("steps", id) {
		share++
	}
	s.Ctl("push", s.Addon("steps", "1.1.0"), s.catalog, "--channel", "stable", "--percent", fmt.Sprint(share-1))
	s.Ctl("apply", "steps").Prints("steps 1.0.0: unchanged")
	s.Ctl("channel", "rollout", "stable", "steps@1.1.0", "--percent", fmt.Sprint(share))
	s.Ctl("apply", "steps").Prints("steps 1.1.0: moved")
	s.Ctl("delete", "steps", "absent").Prints("steps 1.1.0: deleted").Notes("absent is not installed")
}

// testInstallAdopts takes over from the real Helm and the real kubectl.
func testInstallAdopts(s *site) {
	chart := testenv.Corpus(s, "charts", "metallb")
	values := s.Write("values.yaml", "crds: {enabled: false}\nspeaker: {frr: {enabled: false}}\n")
	s.Shell.Run("helm", "install", "lb", chart, "--namespace", "lb", "--create-namespace", "--values", values).OK()
	rendered := s.Shell.Run("helm", "get", "manifest", "lb", "--namespace", "lb").OK().Stdout
	s.kubectlApply(s.Ctl("render", "-f", s.listOf("plain", "path: "+s.webAddon("plain", "1.0.0", []string{"a"}))).Stdout)

	for name, list := range map[string]string{
		"lb":    s.listOf("lb", "path: "+s.Write("lb.yaml", rendered), "namespace: lb"),
		"plain": s.Path("plain.addons.yaml"),
	} {
		pods := func() string {
			return s.kubectl("get", "-n", name, "deployments,daemonsets", "-o", "jsonpath={.items[*].metadata.uid}{.items[*].spec}")
		}
		before := pods()
		s.ctl("apply", "-f", list).Fails(1, "--adopt")
		s.Ctl("apply", "-f", list, "--adopt").Prints("adopted     Deployment")
		if after := pods(); after != before || before == "" {
			s.Errorf("adoption changed the workloads of %s from\n%s to\n%s", name, before, after)
		}
		if again := s.changes("apply", "-f", list); again != nil {
			s.Errorf("applying %s again did %q", name, again)
		}
		s.Ctl("delete", name)
	}
}

// listOf writes an AddonList of one item, with these lines.
func (s *site) listOf(name string, lines ...string) string {
	return s.Write(name+".addons.yaml", "apiVersion: bundlectl.dev/v1\nkind: AddonList\naddons:\n- name: "+name+"\n  "+strings.Join(lines, "\n  ")+"\n")
}

func testInstallFromConfigMaps(s *site) {
	s.Ctl("push", s.webAddon("edge", "1.0.0", nil), s.catalog, "--channel", "stable")
	s.kubectlApply(s.Ctl("render", "edge", "--format", "configmap", "--image-registry", "inside.invalid").Stdout)
	s.must(os.RemoveAll(s.catalog))
	list := s.listOf("edge", "configMap: {}")
	s.Ctl("apply", "-f", list, "--kubeconfig", s.accountFor("edge", "-f", list)).Prints("edge 1.0.0: installed")
	if image := s.kubectl("get", "-n", "edge", "deployment/web", "-o", "jsonpath={..containers[0].image}"); image != "inside.invalid/registry.invalid/web:1.0.0" {
		s.Errorf("the image is %s", image)
	}
}
