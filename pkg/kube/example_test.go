package kube_test

import (
	"fmt"
	"log"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

func ExampleParseRange() {
	supported, err := kube.ParseRange(">=1.25 <=1.31")
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := kube.ParseVersion("v1.31.4-eks-2d5f260")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(supported, supported.Contains(cluster))
	// Output: >=1.25 <1.32 true
}

func ExampleEffective() {
	objects, err := manifest.Parse("pdb.yaml", []byte(`
apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata: {name: dns}
`))
	if err != nil {
		log.Fatal(err)
	}
	compatibility, err := kube.Effective(">=1.21", objects)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(compatibility.Effective)
	fmt.Println(compatibility.Limits[0])
	// Output:
	// >=1.21 <1.25
	// PodDisruptionBudget "dns" uses policy/v1beta1, removed in Kubernetes 1.25
}
