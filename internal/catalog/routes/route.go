// Package routes maps a channel to paths and bytes. The server answers these
// paths from memory and a mirror writes them as files, so both give the same
// bytes. HTTP, caching and storage are left to them.
package routes

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

var (
	// ErrNoRoute marks a path that has the shape of no view.
	ErrNoRoute = errors.New("no such route")
	// ErrMalformed marks a path of the right shape with a bad name or version in it.
	ErrMalformed = errors.New("malformed query")
)

// Kind is a view's path, as a pattern.
type Kind string

// The views.
const (
	Entries         Kind = "channels/{channel}/index.json"
	Picks           Kind = "channels/{channel}/{kube}/index.json"
	Manifest        Kind = "channels/{channel}/{kube}/{addon}.yaml"
	Resolution      Kind = "channels/{channel}/{kube}/{addon}.json"
	All             Kind = "channels/{channel}/{kube}/{addon}/all.yaml"
	CRDs            Kind = "channels/{channel}/{kube}/{addon}/crds.yaml"
	Package         Kind = "packages/{addon}/{version}/manifest.yaml"
	OperatorChannel Kind = "operator/{kube}/{channel}"
	OperatorPackage Kind = "operator/{kube}/packages/{addon}/{version}/manifest.yaml"
	Kops            Kind = "kops/{channel}/{kube}/{addon}.yaml"
	KopsPackage     Kind = "kops/{channel}/{kube}/packages/{addon}/{version}/manifest.yaml"
)

// Kinds lists the views in the order in which paths are matched.
var Kinds = []Kind{
	Entries, Picks, Manifest, Resolution, All, CRDs, Package, OperatorChannel, OperatorPackage, Kops, KopsPackage,
}

// Pinned reports whether the view is of one exact version. It is planned with
// [PlanPinned], and every other with [Plan].
func (k Kind) Pinned() bool { return strings.Contains(string(k), "{version}") }

// HasManifests reports whether the view holds manifests, or their hashes.
func (k Kind) HasManifests() bool { return strings.HasSuffix(string(k), ".yaml") }

// plus is how a version's + is written in the view's path.
func (k Kind) plus() string {
	if k == OperatorPackage { // its loader refuses both + and _
		return "--"
	}
	return "_"
}

// MaxClusterID is the length in bytes of the longest [Route.Cluster].
const MaxClusterID = 256

// Route is one view. Its Kind says which other fields count.
type Route struct {
	Kind       Kind
	Channel    string
	Kubernetes kube.Version
	Addon      string
	Version    string

	// Range and Cluster narrow a view that resolves. They are no part of the path.
	Range, Cluster string
	// Values are for the parameters of a view that holds manifests.
	Values Values
}

// Path returns the route's path, with no leading slash.
func (r Route) Path() string {
	parts := strings.Split(string(r.Kind), "/")
	for i, part := range parts {
		switch name, suffix, _ := strings.Cut(part, "}"); name {
		case "{channel":
			parts[i] = r.Channel + suffix
		case "{kube":
			parts[i] = r.Kubernetes.String()
		case "{addon":
			parts[i] = r.Addon + suffix
		case "{version":
			parts[i] = strings.Replace(r.Version, "+", r.Kind.plus(), 1)
		}
	}
	return strings.Join(parts, "/")
}

var views = sync.OnceValue(func() *Router[Kind] {
	router := &Router[Kind]{}
	for _, kind := range Kinds {
		router.Add(string(kind), kind)
	}
	return router
})

// Parse is the reverse of [Route.Path], and takes any spelling of a version.
func Parse(path string) (Route, error) {
	kind, vars, ok := views().Match(path)
	if !ok {
		return Route{}, ErrNoRoute
	}
	r, err := kind.Route(&vars)
	if err != nil {
		return r, err
	}
	return r, r.CheckNames()
}

// Route returns the route of a path that matched k. It normalises the versions,
// and leaves the names to [Route.CheckNames].
func (k Kind) Route(vars *Vars) (r Route, err error) {
	r = Route{Kind: k, Channel: vars.Get("channel"), Addon: vars.Get("addon")}
	if text := vars.Get("kube"); text != "" {
		r.Kubernetes, err = kube.ParseVersion(text)
	}
	if text := vars.Get("version"); text != "" && err == nil {
		r.Version, err = bundle.NormalizeVersion(strings.Replace(text, k.plus(), "+", 1))
	}
	return r, malformed(err)
}

// CheckNames reports a channel's or an add-on's name that cannot be one.
func (r Route) CheckNames() (err error) {
	if r.Channel != "" {
		err = channel.CheckName(r.Channel)
	}
	if r.Addon != "" && err == nil {
		err = bundle.CheckName(r.Addon)
	}
	return malformed(err)
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrMalformed, err)
}
