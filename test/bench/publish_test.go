package bench

import (
	"fmt"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func BenchmarkPush(b *testing.B) {
	host, sh := testenv.StartRegistry(b).Host, testenv.NewShell(b)
	manifest := testenv.ReadFile(b, testenv.Corpus(b, "addons", "flannel", "0.19.2", "kube-flannel.yml"))
	// Every push is a new version with new content, as a release is.
	source := func(folder string, round int) (version string) {
		version = fmt.Sprintf("1.%d.0", round)
		sh.Write(folder+"/flannel.yaml", manifest+fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s-%d}}\n", strings.ReplaceAll(folder, "/", "-"), round))
		return version
	}
	c := compare(21,
		func(round int) cost {
			return measure(sh, "bundlectl", "push", "plain", "oci://"+host+"/plain", "--name", "flannel", "--version", source("plain", round))
		},
		func(round int) cost {
			return measure(sh, "flux", "push", "artifact", "oci://"+host+"/flux/flannel:"+source("flux", round), "--path=flux", "--source=bench", "--revision=bench", "--insecure-registry")
		},
		func(round int) cost {
			return measure(sh, "bundlectl", "push", "listed", "oci://"+host+"/listed", "--name", "flannel", "--version", source("listed", round), "--channel", "stable")
		},
		func(round int) cost {
			version := source("chart/templates", round)
			sh.Write("chart/Chart.yaml", "apiVersion: v2\nname: flannel\nversion: "+version+"\n")
			packaging := measure(sh, "helm", "package", "chart")
			pushing := measure(sh, "helm", "push", "flannel-"+version+".tgz", "oci://"+host+"/helm", "--plain-http")
			return cost{seconds: packaging.seconds + pushing.seconds}
		})
	row("`push` to a registry", "`flux push artifact`", c[0].time(), c[1].time(), c[1].seconds/c[0].seconds, 1)
	row("`push --channel`", "`helm package`, `helm push`", c[2].time(), c[3].time(), c[3].seconds/c[2].seconds, 1)
}

func BenchmarkPack(b *testing.B) {
	sh := testenv.NewShell(b)
	manifest := testenv.ReadFile(b, testenv.Corpus(b, "addons", "prometheus-operator", "0.76.2", "bundle.yaml"))
	var tenfold strings.Builder
	for i := range 10 { // renamed, or the copies would collapse into one
		tenfold.WriteString(strings.NewReplacer("monitoring.coreos", fmt.Sprintf("monitorin%d.coreos", i), "prometheus-operator", fmt.Sprintf("prometheus-operato%d", i)).Replace(manifest) + "\n---\n")
	}
	sh.Write("one/bundle.yaml", manifest)
	sh.Write("one/kustomization.yaml", "resources: [bundle.yaml]\n")
	sh.Write("ten.yaml", tenfold.String())
	pack := func(file string) func(int) cost {
		return func(int) cost {
			return measure(sh, "bundlectl", "pack", file, "--name", "big", "--version", "1.0.0", "--out", "big.tar")
		}
	}
	c := compare(5, pack("one/bundle.yaml"), func(int) cost { return measure(sh, "kustomize", "build", "one", "--output", "built.yaml") }, pack("ten.yaml"))
	sh.Ctl("inspect", "big.tar", "-o", "json").Prints(`"objects": 150`)
	row("`pack` 4 MB", "`kustomize build`", c[0].time(), c[1].time(), c[1].seconds/c[0].seconds, 3)
	row("its memory", "the same", c[0].memory(), c[1].memory(), c[1].megabytes/c[0].megabytes, 2)
	row("`pack` 40 MB", "11 times `pack` 4 MB", c[2].time(), cost{seconds: 11 * c[0].seconds}.time(), 11*c[0].seconds/c[2].seconds, 1)
	row("its memory", "the same", c[2].memory(), cost{megabytes: 11 * c[0].megabytes}.memory(), 11*c[0].megabytes/c[2].megabytes, 1)
}
