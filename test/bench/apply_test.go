package bench

import (
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func BenchmarkApply(b *testing.B) {
	sh := testenv.NewShell(b, testenv.StartAPIServer(b, "1.34").Env())
	chart := testenv.Corpus(b, "charts", "argo-cd-10.1.1")
	sh.Write("values.yaml", "redisSecretInit: {enabled: false}\n") // a hook, which no node would run
	sh.Ctl("push", chart, "catalog", "--values", "values.yaml", "--namespace", "argocd", "--channel", "stable")
	sh.Run("kubectl", "create", "namespace", "argocd").OK()
	apply := []string{"apply", "argo-cd", "--catalog", "catalog"}
	release := []string{"argo-cd", chart, "--values", "values.yaml", "--namespace", "argocd"}
	remove := func(name string, args ...string) {
		sh.Run(name, args...).OK()
		sh.Run("kubectl", "delete", "crd", "--all").OK() // which both leave in place
	}
	c := compare(3,
		func(int) cost { return measure(sh, "bundlectl", apply...) },
		func(int) cost {
			defer remove("bundlectl", "delete", "argo-cd")
			return measure(sh, "bundlectl", apply...)
		},
		func(int) cost { return measure(sh, "helm", append([]string{"install"}, release...)...) },
		func(int) cost {
			defer remove("helm", "uninstall", "argo-cd", "--namespace", "argocd")
			return measure(sh, "helm", append([]string{"upgrade"}, release...)...)
		})
	row("first `apply` of argo-cd", "`helm install`", c[0].time(), c[2].time(), c[2].seconds/c[0].seconds, 1)
	row("`apply` with nothing to do", "`helm upgrade`", c[1].time(), c[3].time(), c[3].seconds/c[1].seconds, 2.5)
}
