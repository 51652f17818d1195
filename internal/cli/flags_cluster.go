package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/kube"
)

// clusterFlags say which cluster a command that changes nothing answers for.
type clusterFlags struct {
	// versionFlag is the name of the flag that gives kubernetes.
	versionFlag    string
	kubernetes, id string
	apis           []string
	cluster.Options
}

func (f *clusterFlags) add(cmd *cobra.Command) {
	f.addAs(cmd, "kubernetes", "answer for an empty cluster of this `version`")
}

// addForObjects is add for a command that goes on to objects.
func (f *clusterFlags) addForObjects(cmd *cobra.Command) {
	f.add(cmd)
	cmd.Flags().StringSliceVar(&f.apis, "api-versions", nil,
		"take this custom `API` as served: GROUP/VERSION or GROUP/VERSION/KIND; repeatable")
}

func (f *clusterFlags) addAs(cmd *cobra.Command, name, usage string) {
	f.versionFlag = name
	cmd.Flags().StringVar(&f.kubernetes, name, "", usage+" (default: ask the current kubeconfig context)")
	addClusterIDFlag(cmd, &f.id)
	addKubeconfigFlags(cmd, &f.Options)
}

func addClusterIDFlag(cmd *cobra.Command, id *string) {
	cmd.Flags().StringVar(id, "cluster", "", "the cluster's `id` in staged rollouts (default: the UID of kube-system)")
}

func addKubeconfigFlags(cmd *cobra.Command, opts *cluster.Options) {
	cmd.Flags().StringVar(&opts.Kubeconfig, "kubeconfig", "", "kubeconfig `file` ($KUBECONFIG)")
	cmd.Flags().StringVar(&opts.Context, "context", "", "`name` of the kubeconfig context")
}

// facts come from the flags if those give a version, and else from the cluster.
func (f *clusterFlags) facts(ctx context.Context, a *app) (addon.Cluster, error) {
	facts, err := f.fromFlags()
	if err != nil || f.kubernetes != "" {
		return facts, err
	}
	facts, err = f.fromCluster(ctx, a)
	if errors.Is(err, cluster.ErrNone) {
		return facts, usagef("no Kubernetes version: pass --%s 1.31, or set up a kubeconfig to ask", f.versionFlag)
	} else if err != nil {
		return facts, fmt.Errorf("%w; pass --%s to do without the cluster", err, f.versionFlag)
	}
	return facts, nil
}

// factsFor is facts, except that a lock needs no cluster and no version.
func (f *clusterFlags) factsFor(ctx context.Context, a *app, req addon.Request) (addon.Cluster, error) {
	if req.Lock == nil {
		return f.facts(ctx, a)
	}
	facts, err := f.fromFlags()
	asked := facts.Kubernetes
	facts.Kubernetes = kube.Version{}
	if locked, bad := kube.ParseVersion(req.Lock.Kubernetes); bad == nil && err == nil && f.kubernetes != "" {
		if locked.MinorOnly() != asked.MinorOnly() {
			a.warn(fmt.Sprintf("the lock was resolved for Kubernetes %s, and its add-ons may not fit %s: "+
				"--kubernetes does not change what a lock pins", locked, asked))
		}
	}
	return facts, err
}

func (f *clusterFlags) fromFlags() (facts addon.Cluster, err error) {
	facts.ID, facts.APIs = f.id, f.apis
	for _, api := range f.apis {
		if parts := strings.Split(api, "/"); len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
			return facts, usagef("--api-versions takes GROUP/VERSION or GROUP/VERSION/KIND, not %.80q", api)
		}
	}
	facts.ConfigMaps = func(ctx context.Context, namespace, name string) (map[string][]byte, error) {
		c, err := apply.Connect(f.Options)
		if err != nil {
			return nil, fmt.Errorf("it is kept in ConfigMaps, and %w", err)
		}
		return c.ConfigMap(ctx, namespace, name)
	}
	if f.kubernetes != "" {
		if facts.Kubernetes, err = kube.ParseVersion(f.kubernetes); err != nil {
			return facts, usagef("--%s: %w", f.versionFlag, err)
		}
	}
	return facts, nil
}

// fromCluster makes do with the version for an account that may read no more.
func (f *clusterFlags) fromCluster(ctx context.Context, a *app) (addon.Cluster, error) {
	c, err := apply.Connect(f.Options)
	if err != nil {
		return addon.Cluster{}, err
	}
	facts, err := c.Facts(ctx, f.id)
	if apierrors.IsForbidden(err) {
		a.warn(fmt.Sprintf("%v; pass --cluster to answer for staged rollouts too", err))
		err = nil
	}
	facts.Installed, facts.APIs = readable{c}, f.apis
	return facts, err
}

// readable takes an add-on whose record may not be read as not installed.
type readable struct{ addon.Installed }

func (r readable) Record(ctx context.Context, name string) (*addon.Record, error) {
	record, err := r.Installed.Record(ctx, name)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return record, err
}
