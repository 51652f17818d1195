package routes

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/pkg/channel"
)

// Names, versions and queries hold only characters that %q quotes as YAML does.

// operatorChannelName matches the names for which the declarative-pattern loader sends a request.
var operatorChannelName = regexp.MustCompile(`^[a-z]+$`)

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
	listed := withoutSets(ch, picks)
	doc := &Doc{Headers: briefly(yamlType), Picks: slices.Clone(picks), manifests: picks, values: r.Values}
	packages, recipe := make([]*Doc, len(listed)), "kops\x00"+r.Addon
	for i, pick := range listed {
		packages[i] = planKopsPackage(ch, pick, r, opts)
		recipe += "\x00" + packages[i].Key
		for _, read := range packages[i].Picks {
			if !slices.Contains(doc.Picks, read) {
				doc.Picks = append(doc.Picks, read)
			}
		}
	}
	doc.Key = keyOf(recipe, picks)
	doc.render = func(ctx context.Context, fetch Fetch) ([]byte, error) {
		out := fmt.Appendf(nil, "kind: Addons\nmetadata:\n  name: %q\nspec:\n  addons:\n", r.Addon)
		for i, pick := range listed {
			b, err := fetch(ctx, pick)
			if err != nil {
				return nil, err
			}
			data, err := packages[i].Render(ctx, fetch)
			if err != nil {
				return nil, err
			}
			// Relative to the Addons file, this is the KopsPackage view. Kops passes on no query by itself.
			path := Route{Kind: Package, Addon: pick.Name, Version: pick.Version}.Path() + r.Values.queryFor(&b.Config)
			out = fmt.Appendf(out, "  - name: %q\n    version: %q\n    manifest: %q\n    manifestHash: %q\n",
				pick.Name, pick.Version, path, digest.FromBytes(data).Encoded())
		}
		return out, nil
	}
	return doc
}

func planKopsPackage(ch *channel.Channel, pick channel.Pick, r Route, opts Options) *Doc {
	var providers []channel.Pick
	if e := ch.Entry(pick.Name, pick.Version); e != nil {
		providers = crdProviders(ch, e, r.Kubernetes, opts)
	}
	picks := append([]channel.Pick{pick}, providers...)
	return &Doc{
		Key:     keyOf("kops\x00"+buildinfo.Version()+"\x00"+opts.filter(r).key(), picks),
		Headers: briefly(yamlType), Picks: picks, manifests: picks[:1], values: r.Values,
		render: func(ctx context.Context, fetch Fetch) (_ []byte, err error) {
			f := opts.filter(r)
			if f.scopes, err = scopesIn(ctx, fetch, providers); err != nil {
				return nil, err
			}
			return f.render(ctx, fetch, pick)
		},
	}
}

// withoutSets drops the picks that have no objects to apply.
func withoutSets(ch *channel.Channel, picks []channel.Pick) []channel.Pick {
	return slices.DeleteFunc(slices.Clone(picks), func(p channel.Pick) bool { return ch.Entry(p.Name, p.Version).Set })
}
