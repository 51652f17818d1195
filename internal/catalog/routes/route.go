// Package routes maps a channel to paths and bytes. The server answers these
// paths from memory and a mirror writes them as files, so both give the same
// bytes. HTTP, caching and storage are left to them.
package routes

import (
	"errors"
	"fmt"
	"strings"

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
var Kinds = []Kind{Entries, Picks, Manifest, Resolution, All, CRDs, Package, OperatorChannel, OperatorPackage, Kops, KopsPackage}

// Pinned reports whether the view is of one exact version. It is planned with
// [PlanPinned], and every other with [Plan].
func (k Kind) Pinned() bool { return strings.Contains(string(k), "{version}") }

// plus is how a version's + is written in the view's path.
func (k Kind) plus() string {
	if k == OperatorPackage { // its loader refuses both + and _
		return "--"
	}
	return "_"
}

// Route is one view. Its Kind says which other fields count.
type Route struct {
	Kind       Kind
	Channel    string
	Kubernetes kube.Version
	Addon      string
	Version    string

	// Range and Cluster narrow a view that resolves. They are no part of the path.
	Range, Cluster string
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

// Parse is the reverse of [Route.Path], and takes any spelling of a version.
func Parse(path string) (Route, error) {
	parts := strings.Split(strings.TrimPrefix(path, "/"), "/")
	for _, kind := range Kinds {
		if values, ok := match(kind, parts); ok {
			r, err := newRoute(kind, values)
			if err != nil {
				return Route{}, fmt.Errorf("%w: %w", ErrMalformed, err)
			}
			return r, nil
		}
	}
	return Route{}, ErrNoRoute
}

// match returns the name and value of each variable in kind's pattern.
func match(kind Kind, parts []string) (values [][2]string, ok bool) {
	pattern := strings.Split(string(kind), "/")
	if len(pattern) != len(parts) {
		return nil, false
	}
	for i, want := range pattern {
		name, suffix, variable := strings.Cut(want, "}")
		value, ok := strings.CutSuffix(parts[i], suffix)
		if !ok || value == "" || (!variable && value != want) {
			return nil, false
		}
		if variable {
			values = append(values, [2]string{name[1:], value})
		}
	}
	return values, true
}

func newRoute(kind Kind, values [][2]string) (r Route, err error) {
	r.Kind = kind
	for _, v := range values {
		switch name, value := v[0], v[1]; name {
		case "channel":
			r.Channel, err = value, channel.CheckName(value)
		case "kube":
			r.Kubernetes, err = kube.ParseVersion(value)
		case "addon":
			r.Addon, err = value, bundle.CheckName(value)
		case "version":
			r.Version, err = bundle.NormalizeVersion(strings.Replace(value, kind.plus(), "+", 1))
		}
		if err != nil {
			break
		}
	}
	return r, err
}
