// Package contexts reads a small fleet by asking each cluster of a kubeconfig.
// It needs no operator: it reads what `apply` leaves in a cluster as well.
package contexts

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/internal/fleet"
	"bundlectl.dev/pkg/bundle"
)

// concurrency is how many clusters are asked at once.
const concurrency = 32

// Options choose the clusters.
type Options struct {
	// Kubeconfig is a file. The default is as kubectl's.
	Kubeconfig string
	// Patterns are globs of context names, in which * and ? match a slash too.
	Patterns []string
	// Timeout bounds the reading of one cluster.
	Timeout time.Duration
}

// Source is a fleet.Source.
type Source struct {
	opts  Options
	names []string
}

// New finds the contexts. A pattern that matches none is an error.
func New(opts Options) (*Source, error) {
	all, err := cluster.Contexts(opts.Kubeconfig)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pattern := range opts.Patterns {
		glob := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
		matches, err := regexp.Compile("^" + glob + "$")
		if err != nil {
			return nil, err
		}
		found := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !matches.MatchString(name) })
		if len(found) == 0 {
			return nil, fmt.Errorf("none of the kubeconfig's %d contexts matches %q", len(all), pattern)
		}
		names = append(names, found...)
	}
	slices.Sort(names)
	return &Source{opts, slices.Compact(names)}, nil
}

// Summary is part of fleet.Source.
func (s *Source) Summary(ctx context.Context) (*fleet.Summary, error) {
	clusters, err := s.Clusters(ctx, "")
	return fleet.Summarize(clusters), err
}

// Clusters is part of fleet.Source. A cluster that several contexts lead to is
// counted once, under the first name.
func (s *Source) Clusters(ctx context.Context, addon string) ([]fleet.Cluster, error) {
	clusters, err := parallel.Map(ctx, s.names, concurrency, func(ctx context.Context, name string) (fleet.Cluster, error) {
		c := fleet.Cluster{Name: name}
		if err := s.read(ctx, &c, addon); err != nil {
			c.Unknown = err.Error()
		}
		return c, ctx.Err()
	})
	seen := map[string]bool{}
	return slices.DeleteFunc(clusters, func(c fleet.Cluster) bool {
		again := c.ID != "" && seen[c.ID]
		seen[c.ID] = true
		return again
	}), err
}

func (s *Source) read(ctx context.Context, c *fleet.Cluster, only string) error {
	ctx, cancel := context.WithTimeout(ctx, s.opts.Timeout)
	defer cancel()
	connection, err := apply.Connect(cluster.Options{Kubeconfig: s.opts.Kubeconfig, Context: c.Name})
	if err != nil {
		return err
	}
	version, err := connection.Version(ctx)
	if err != nil {
		return err
	}
	c.Kubernetes = version.String()
	if c.ID, err = connection.ID(ctx); err != nil {
		return err
	}
	inventories, err := connection.Inventories(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, inv := range inventories {
		if only == "" || inv.Name == only {
			names = append(names, inv.Name)
		}
	}
	slices.Sort(names)
	status, err := connection.Status(ctx, names, 0, nil)
	if err != nil {
		return err
	}
	ranges, err := connection.AddonRanges(ctx)
	if err != nil {
		return err
	}
	for _, addon := range status.Addons {
		c.Addons = append(c.Addons, install(addon, ranges[addon.Name]))
	}
	return nil
}

func install(addon apply.AddonStatus, versions string) fleet.Install {
	asked, _ := bundle.ParseConstraint(versions) // the operator reports one that is invalid
	_, pinned := asked.Exact()
	condition := addon.Conditions[0]
	i := fleet.Install{
		Addon: addon.Name, Version: addon.Version, Channel: addon.Channel,
		Health: fleet.HealthOf(condition.Reason), Reason: addon.Held, Held: addon.Held != "" || pinned,
		Range: versions,
	}
	if !condition.Healthy() {
		i.Reason = condition.Reason + ": " + condition.Message
	}
	if addon.Failed != nil {
		i.FailedVersion, i.Reason = addon.Failed.Version, cmp.Or(i.Reason, addon.Failed.String())
	}
	return i
}
