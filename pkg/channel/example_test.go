package channel_test

import (
	"fmt"
	"log"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// Resolve needs no network. This channel is built in memory; package client
// loads a published one.
func ExampleResolve() {
	add := func(version, kubernetes string) channel.Edit {
		fits, err := kube.ParseRange(kubernetes)
		if err != nil {
			log.Fatal(err)
		}
		ref := channel.RefTo([]byte(version))
		entry := &channel.Entry{Version: version, Ref: ref, YAMLDigest: ref.Digest, Fit: channel.Fit{Kubernetes: fits}}
		return channel.Edit{Op: channel.OpAdd, Addon: "dns", Version: version, Entry: entry}
	}
	stable, _, err := channel.Empty("stable").Apply([]channel.Edit{
		add("1.0.0", ">=1.25"),
		add("1.1.0", ">=1.25"),
		add("2.0.0", ">=1.31"),
		{Op: channel.OpYank, Addon: "dns", Version: "1.1.0", Reason: "drops queries"},
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, cluster := range []kube.Version{kube.Minor(30), kube.Minor(31)} {
		query := channel.Query{Addons: []bundle.Requirement{{Name: "dns"}}, Kubernetes: cluster}
		resolution, err := channel.Resolve(stable, query)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(cluster, resolution.Addons)
	}
	fmt.Println(stable.YankOf("dns", "1.1.0").Reason)
	// Output:
	// 1.30 [dns@1.0.0]
	// 1.31 [dns@2.0.0]
	// drops queries
}
