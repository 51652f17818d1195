package bench

import (
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// BenchmarkChart packs real charts for the whole range that each declares.
func BenchmarkChart(b *testing.B) {
	sh := testenv.NewShell(b)
	both := func(rounds int, chart string) []cost {
		dir := testenv.Corpus(b, "charts", chart)
		return compare(rounds,
			func(int) cost {
				return measure(sh, "bundlectl", "pack", dir, "--namespace", "demo", "--out", "chart.tar")
			},
			func(int) cost { return measure(sh, "helm", "template", dir, "--namespace", "demo", "--include-crds") })
	}
	for _, chart := range []struct{ name, version string }{{"cert-manager", "1.21.1"}, {"argo-cd", "10.1.1"}} {
		c := both(5, chart.name+"-"+chart.version)
		row("`pack` of the "+chart.name+" chart", "10 times `helm template`",
			c[0].time(), cost{seconds: 10 * c[1].seconds}.time(), 10*c[1].seconds/c[0].seconds, 1)
	}
	c := both(1, "kube-prometheus-stack-88.5.3")
	row("memory of `pack` of kube-prometheus-stack", "500 MB", c[0].memory(), "500 MB", 500/c[0].megabytes, 1)
}
