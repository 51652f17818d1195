package bundle_test

import (
	"bytes"
	"fmt"
	"log"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

func Example() {
	objects, err := manifest.Parse("dns.yaml", []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: dns}}"))
	if err != nil {
		log.Fatal(err)
	}
	b, err := bundle.New(bundle.Metadata{Name: "dns", Version: "v1.2"}, objects, bundle.Options{})
	if err != nil {
		log.Fatal(err)
	}

	var file bytes.Buffer
	if err := b.WriteArchive(&file); err != nil {
		log.Fatal(err)
	}
	read, err := bundle.ReadArchive(&file) // checks every digest
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(read.Config.Name, read.Config.Version, read.Config.Kinds)
	// Output: dns 1.2.0 [v1/ConfigMap]
}
