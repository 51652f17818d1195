package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
)

type importResult struct {
	Bundles  []struct{ Name, Version, Status string }
	Skipped  []struct{ Item, Cause string }
	Channels []struct{ Sequence int }
}

func importedPick(sh *testenv.Shell, addon, kubernetes string) string {
	sh.T.Helper()
	result := sh.Run("bundlectl", "resolve", addon, "--catalog=catalog", "--kubernetes", kubernetes, "-o", "json")
	if result.Code == 3 {
		return "nothing"
	}
	var resolution struct{ Addons []struct{ Version string } }
	result.OK().JSON(&resolution)
	return resolution.Addons[len(resolution.Addons)-1].Version
}

func TestImportTakesAllOfTheLegacyCorpusButWhatIsNamedHere(t *testing.T) {
	for _, c := range []struct {
		format, dir string
		taken       int
		skipped     []string
		picks       map[[2]string]string
	}{
		{"declarative", "declarative-pattern", 6, []string{
			"coredns@1.7.0: template", "coredns@1.8.0: template", "coredns@1.8.4: template", "kubeproxy@1.15.0: template", "nodelocaldns@1.15.0: template",
		}, map[[2]string]string{{"flannel", "1.21"}: "0.10.0", {"flannel", "1.22"}: "nothing", {"dashboard", "1.30"}: "2.0.0"}},
		{"kops", "kops", 20, []string{
			"cluster-autoscaler@1.4.0: template", "cluster-autoscaler@1.6.0: template", "cluster-autoscaler@1.8.0: template",
			"coredns.addons.k8s.io: absent", "kubelet-api.rbac.addons.k8s.io: absent", "limit-range.addons.k8s.io: absent", "dns-controller.addons.k8s.io: absent",
			"node-termination-handler.aws: absent", "storage-aws.addons.k8s.io: absent", "aws-cloud-controller.addons.k8s.io: absent", "aws-ebs-csi-driver.addons.k8s.io: absent",
		}, map[[2]string]string{
			{"metrics-server", "1.15"}: "0.3.6+0.k8s-0-0-0", {"metrics-server", "1.16"}: "0.3.6+0.k8s-1-16-0", {"metrics-server", "1.22"}: "nothing",
			{"kubernetes-dashboard", "1.7"}: "1.7.1", {"kubernetes-dashboard", "1.9"}: "1.8.3", {"kubernetes-dashboard", "1.15"}: "1.10.1", {"kubernetes-dashboard", "1.18"}: "2.0.1",
			{"kubernetes-dashboard", "1.17"}: "nothing", // 1.10.1 declares it, but uses apps/v1beta2
		}},
		{"cluster-bundle", "cluster-bundle", 11, []string{
			"kubeproxy@2.1.0: template",
			"part of etcd-component@30.0.2+2: template", "part of etcd-component@30.0.2+2: template",
			"part of etcd-component@30.0.2+3: template", "part of etcd-component@30.0.2+3: template",
			"part of helloweb@0.1.0: template", "part of helloweb@0.1.0: template",
			"etcd-component@30.0.2: template", "etcd-component@30.0.2: template",
		}, map[[2]string]string{{"kubedns", "1.15"}: "2.0.0", {"helloweb", "1.30"}: "0.1.0"}},
	} {
		t.Run(c.format, func(t *testing.T) {
			t.Parallel()
			sh := testenv.NewShell(t)
			args := []string{"import", c.format, testenv.Corpus(t, "legacy", c.dir), "catalog", "-o", "json"}
			sh.Ctl(append(args, "--dry-run")...)
			sh.Run("bundlectl", append(args, "--strict")...).Fails(1, "nothing was written")
			if _, err := os.Stat(sh.Path("catalog")); err == nil {
				t.Error("--dry-run or --strict wrote a catalog")
			}
			for _, status := range []string{"pushed", "unchanged"} {
				var result importResult
				sh.Ctl(args...).JSON(&result)
				var skipped []string
				for _, skip := range result.Skipped {
					skipped = append(skipped, skip.Item+": "+skip.Cause)
				}
				if diff := cmp.Diff(c.skipped, skipped); diff != "" || len(result.Bundles) != c.taken {
					t.Errorf("%d taken, want %d; skips: %s", len(result.Bundles), c.taken, diff)
				}
				for _, b := range result.Bundles {
					if b.Status != status {
						t.Errorf("%s@%s is %s, want %s", b.Name, b.Version, b.Status, status)
					}
				}
				for _, channel := range result.Channels {
					if channel.Sequence != 1 {
						t.Errorf("a channel is at sequence %d", channel.Sequence)
					}
				}
			}
			for query, want := range c.picks {
				if got := importedPick(sh, query[0], query[1]); got != want {
					t.Errorf("%v: got %s, want %s", query, got, want)
				}
			}
		})
	}
}

func TestImportedSetEntersItsChannelOnceItCanBeInstalled(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Ctl("import", "cluster-bundle", testenv.Corpus(t, "legacy", "cluster-bundle", "cluster", "bundle-builder-example.yaml"), "legacy").
		Prints("bundle-example@2.3.5", "6 bundles taken, 1 skipped").Notes("bundle-example@2.3.5 is stored but kept out of channel stable")
	sh.Ctl("inspect", "bundle-example@2.3.5", "--catalog=legacy").Prints("a set of 6 add-ons", "kubeproxy@2.1.0")

	sh.Write("bundle.yaml", `apiVersion: bundle.gke.io/v1alpha1
kind: Bundle
setName: platform
version: 1.0.0
components:
- spec: {componentName: dns, version: 1.0.0, objects: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: dns}}]}
- spec: {componentName: proxy, version: 2.0.0, objects: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: "{{ .Name }}"}}]}
`)
	args := []string{"import", "cluster-bundle", "bundle.yaml", "catalog"}
	sh.Ctl(args...).Notes("platform@1.0.0 is stored but kept out of channel stable", "proxy")
	sh.Stdin = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: proxy}}"
	sh.Ctl("push", "-", "catalog", "--name=proxy", "--version=2.0.0", "--channel=stable")
	sh.Ctl(args...)
	var resolution struct{ Addons []struct{ Name string } }
	sh.Ctl("resolve", "platform", "--catalog=catalog", "--kubernetes=1.30", "-o", "json").JSON(&resolution)
	if got, want := fmt.Sprint(resolution.Addons), "[{dns} {proxy} {platform}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestImportAgainKeepsAYankAndRefusesChangedContent(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Write("addon.yaml", "kind: Addons\nspec:\n  addons:\n  - {name: dns, version: 1.0.0, manifest: dns.yaml}\n")
	sh.Write("dns.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: dns}}")
	args := []string{"import", "kops", "addon.yaml", "catalog"}
	sh.Ctl(args...)
	sh.Ctl("channel", "yank", "stable", "dns@1.0.0", "--catalog=catalog", "--reason=broken")
	sh.Ctl(args...)
	if got := importedPick(sh, "dns", "1.30"); got != "nothing" {
		t.Errorf("the import brought back %s", got)
	}
	sh.Write("dns.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: mended}}")
	sh.Run("bundlectl", args...).Fails(1, "--repack")
	sh.Ctl(append(args, "--repack")...).Prints("dns@1.0.0+")
	sh.Run("bundlectl", "import", "olm", ".", "catalog").Fails(2, "declarative, kops, cluster-bundle")
}
