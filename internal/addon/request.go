// Package addon holds what goes into the path from a request to objects, and what
// comes out: lists, locks, a cluster's facts, and the add-ons that were selected.
//
//	request + cluster → choose → fetch and verify → customise → objects
//
// Package choose walks that path for every command and for the operator.
package addon

import (
	"context"
	"slices"

	"bundlectl.dev/pkg/kube"
)

// Request says which add-ons are wanted. With neither List nor Lock, it stands
// for every add-on of the channel that fits the cluster.
type Request struct {
	List *List
	// Lock pins the versions. Without a List, it names the add-ons too.
	Lock *Lock
	// Catalog, Channel and ImageRegistry hold where the list says nothing.
	Catalog, Channel, ImageRegistry string
	// Parameters go over the list's. Some add-on must declare each.
	Parameters map[string]string
	// SharedParameters go under the list's, to the add-ons that declare them.
	SharedParameters map[string]string
	// OtherVersions says that the parameters were meant for other versions, and may be unknown.
	OtherVersions bool
	// KeepVerified refuses to read with no key an add-on that was verified with one.
	KeepVerified bool
	Purpose      Purpose
}

// Purpose is what a request's objects are for.
type Purpose int

const (
	// Install applies them, as `apply` and the operator do.
	Install Purpose = iota
	// Review looks at all that an installer might apply. Required parameters may be missing.
	Review
	// Print hands them to another tool as a manifest.
	Print
	// PrintPartial is Print for an add-on that lacks something without an installer.
	PrintPartial
	// PrintCRDs is PrintPartial where only CRDs matter, so parameters may be missing.
	PrintCRDs
	// Carry hands whole bundles on to an installer, with their install plans.
	Carry
)

// Cluster holds the facts that a choice depends on.
type Cluster struct {
	// Kubernetes is the cluster's version. Only a lock can do without it.
	Kubernetes kube.Version
	// ID places the cluster in staged rollouts.
	ID string
	// APIs lists custom APIs that it serves, as GROUP/VERSION or GROUP/VERSION/KIND.
	APIs []string
	// Serves asks the cluster about another. It is nil where there is no cluster to ask.
	Serves func(ctx context.Context, api string) (bool, error)
	// Installed tells what the cluster has. Nil stands for nothing.
	Installed Installed
	// Elsewhere names add-ons that somebody else installs. They meet requirements.
	Elsewhere []string
	// ConfigMaps reads the bundles that are kept in the cluster.
	ConfigMaps ConfigMapReader
}

// Installed tells what a cluster has.
type Installed interface {
	// Record returns an add-on's record, or nil if it is not installed.
	Record(ctx context.Context, name string) (*Record, error)
	// Records returns the records of all add-ons, or none if they may not be listed.
	Records(ctx context.Context) ([]Record, error)
}

// Records is an [Installed] that has been read already.
type Records []Record

// Record is part of [Installed].
func (r Records) Record(_ context.Context, name string) (*Record, error) {
	if i := slices.IndexFunc(r, func(record Record) bool { return record.Name == name }); i >= 0 {
		return new(r[i]), nil
	}
	return nil, nil
}

// Records is part of [Installed].
func (r Records) Records(context.Context) ([]Record, error) { return r, nil }
