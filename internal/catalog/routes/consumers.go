package routes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/channel"
)

// Names and versions hold only characters that %q quotes as YAML does.

// planOperatorChannel writes what kubebuilder-declarative-pattern's loader
// reads. It takes the highest version listed, so each add-on lists one.
func planOperatorChannel(ch *channel.Channel, r Route) *Doc {
	var list strings.Builder
	for _, pick := range withoutSets(ch, eachPick(ch, r)) {
		fmt.Fprintf(&list, "\n- name: %q\n  version: %q", pick.Name,
			strings.Replace(pick.Version, "+", OperatorPackage.plus(), 1))
	}
	if list.Len() == 0 {
		list.WriteString(" []")
	}
	return planBytes([]byte("manifests:"+list.String()+"\n"), yamlType)
}

// planKops writes an Addons file. It has no apiVersion, or kops would apply it
// as a manifest; and no prune rule, since one without a selector deletes every
// other object of its kind.
func planKops(ch *channel.Channel, r Route, picks []channel.Pick, opts Options) *Doc {
	filter, listed := Filter{Options: opts}, withoutSets(ch, picks)
	return &Doc{
		Key: keyOf("kops\x00"+r.Addon+"\x00"+filter.key(), picks), Headers: briefly(yamlType), Picks: picks,
		render: func(ctx context.Context, fetch Fetch) ([]byte, error) {
			out := fmt.Appendf(nil, "kind: Addons\nmetadata:\n  name: %q\nspec:\n  addons:\n", r.Addon)
			for _, pick := range listed {
				hash := pick.YAMLDigest
				if opts.ImageRegistry != "" {
					data, err := planManifests([]channel.Pick{pick}, filter).Render(ctx, fetch)
					if err != nil {
						return nil, err
					}
					hash = digest.FromBytes(data)
				}
				// Relative to the Addons file, this is the KopsPackage view.
				path := Route{Kind: Package, Addon: pick.Name, Version: pick.Version}.Path()
				out = fmt.Appendf(out, "  - name: %q\n    version: %q\n    manifest: %q\n    manifestHash: %q\n",
					pick.Name, pick.Version, path, hash.Encoded())
			}
			return out, nil
		},
	}
}

// withoutSets drops the picks that have no objects to apply.
func withoutSets(ch *channel.Channel, picks []channel.Pick) []channel.Pick {
	return slices.DeleteFunc(slices.Clone(picks), func(p channel.Pick) bool { return ch.Entry(p.Name, p.Version).Set })
}
