package bench

import (
	"fmt"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func BenchmarkPushBesideOras(b *testing.B) {
	host, sh := testenv.StartRegistry(b).Host, testenv.NewShell(b)
	manifest := testenv.ReadFile(b, testenv.Corpus(b, "addons", "flannel", "0.19.2", "kube-flannel.yml"))
	// Every push is a new version with new content, as a release is.
	source := func(folder string, round int) (version string) {
		extra := fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s-%d}}\n", folder, round)
		sh.Write(folder+"/flannel.yaml", manifest+extra)
		return fmt.Sprintf("1.%d.0", round)
	}
	c := compare(21,
		func(round int) cost {
			return measure(sh, "bundlectl", "push", "ours", "oci://"+host+"/ours", "--name", "flannel", "--version", source("ours", round))
		},
		func(round int) cost {
			return measure(sh, "oras", "push", "--plain-http", host+"/oras/flannel:"+source("oras", round), "oras")
		})
	row("`push` to a registry", "`oras push`", c[0].time(), c[1].time(), c[1].seconds/c[0].seconds, 1/1.5)
}
