package routes

import (
	"context"
	"slices"
	"strings"

	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// Unlike kubectl, kops refuses a namespace on a cluster-wide object, and a
// namespaced object that has none.

// scopes says of custom kinds, as "group/Kind", whether they are namespaced.
type scopes map[string]bool

func (s scopes) learn(objects []manifest.Object) {
	for _, o := range objects {
		if o.IsCRD() {
			group, _ := o.Get("spec", "group").(string)
			kind, _ := o.Get("spec", "names", "kind").(string)
			s[group+"/"+kind] = o.Get("spec", "scope") != "Cluster"
		}
	}
}

func (s scopes) of(o manifest.Object) (namespaced, known bool) {
	if r, ok := kube.Resource(o.Group(), o.Kind()); ok {
		return r.Namespaced, true
	}
	namespaced, known = s[o.Group()+"/"+o.Kind()]
	return namespaced, known
}

// setNamespaces changes objects in place, to what kubectl would make of them.
func (s scopes) setNamespaces(objects []manifest.Object) {
	s.learn(objects)
	// Where no CRD is at hand, a manifest that spells out its namespaces is taken at its word.
	omitsNamespaces := slices.ContainsFunc(objects, func(o manifest.Object) bool {
		namespaced, _ := s.of(o)
		return namespaced && o.Namespace() == ""
	})
	for _, o := range objects {
		metadata, _ := o.Get("metadata").(map[string]any)
		namespaced, known := s.of(o)
		if !known {
			looksGlobal := strings.HasPrefix(o.Kind(), "Cluster") || strings.HasSuffix(o.Kind(), "Class")
			namespaced = o.Namespace() != "" || omitsNamespaces && !looksGlobal
		}
		if !namespaced {
			delete(metadata, "namespace")
		} else if o.Namespace() == "" {
			metadata["namespace"] = "default"
		}
	}
}

// crdProviders returns the other bundles of a channel that define the kinds which e uses.
func crdProviders(ch *channel.Channel, e *channel.Entry, cluster kube.Version, opts Options) []channel.Pick {
	var providers []channel.Pick
	for _, kind := range e.Needs {
		for _, name := range ch.Providers([]string{kind}) {
			// A kind's scope never changes, but the cluster's own pick is the likeliest to be mirrored.
			pick, _ := PickFor(ch, name, cluster)
			provider := ch.Entry(name, pick.Version)
			if provider == nil || !slices.Contains(provider.Serves, kind) {
				entries := ch.Entries(name)
				i := slices.IndexFunc(entries, func(e channel.Entry) bool { return slices.Contains(e.Serves, kind) })
				if i < 0 {
					continue
				}
				provider = &entries[i]
			}
			pick = provider.Pick(name)
			if opts.holds(pick) && !slices.Contains(providers, pick) {
				providers = append(providers, pick)
			}
		}
	}
	return providers
}

// scopesIn reads the CRDs of providers.
func scopesIn(ctx context.Context, fetch Fetch, providers []channel.Pick) (scopes, error) {
	s := scopes{}
	for _, pick := range providers {
		b, err := fetch(ctx, pick)
		if err != nil {
			return nil, err
		}
		objects, err := b.Objects()
		if err != nil {
			return nil, err
		}
		s.learn(objects)
	}
	return s, nil
}
