package manifest_test

import (
	"fmt"
	"log"

	"bundlectl.dev/pkg/manifest"
)

func ExampleRewriteImages() {
	objects, err := manifest.Parse("dns.yaml", []byte(`
kind: Pod
apiVersion: v1
metadata: {name: dns}
spec:
  containers: [{name: dns, image: "coredns/coredns:1.12.0"}]
`))
	if err != nil {
		log.Fatal(err)
	}
	manifest.RewriteImages(objects, nil, func(ref string) string { return manifest.Relocate(ref, "mirror.example") })
	fmt.Println(objects[0], manifest.Images(objects))
	// Output: Pod "dns" [mirror.example/docker.io/coredns/coredns:1.12.0]
}
