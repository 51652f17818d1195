// Package cluster finds a Kubernetes cluster the way kubectl does, and asks it
// for its version. What is installed there is left to package apply.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"bundlectl.dev/pkg/kube"
)

// ErrNone means that nothing names a cluster.
var ErrNone = errors.New("no cluster is configured: set KUBECONFIG")

// Options choose a cluster. The zero value is the current context of
// $KUBECONFIG or ~/.kube/config, or else the cluster that the program runs in.
type Options struct {
	Kubeconfig string
	Context    string
}

// Config returns the address of the cluster and the credentials for it.
func Config(opts Options) (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loadingRules(opts.Kubeconfig),
		&clientcmd.ConfigOverrides{CurrentContext: opts.Context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNone
	} else if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config.UserAgent = "bundlectl"
	config.QPS = -1 // callers bound their concurrency, and the server has its own fairness
	return config, nil
}

// Contexts returns the names of a kubeconfig's contexts, in no order.
func Contexts(kubeconfig string) ([]string, error) {
	config, err := loadingRules(kubeconfig).Load()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return slices.Collect(maps.Keys(config.Contexts)), nil
}

func loadingRules(kubeconfig string) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // reading must not write to the user's home
	return rules
}

// Version asks the cluster that opts choose for its version.
func Version(ctx context.Context, opts Options) (kube.Version, error) {
	config, err := Config(opts)
	if err != nil {
		return kube.Version{}, err
	}
	return VersionOf(ctx, config)
}

// VersionOf returns the version whose APIs a cluster serves. For a server that
// emulates an older minor, that is the older minor.
func VersionOf(ctx context.Context, config *rest.Config) (kube.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	info, err := getVersion(ctx, config)
	if err != nil {
		return kube.Version{}, fmt.Errorf("ask the cluster for its version: %w", err)
	}
	return served(info)
}

func served(info version.Info) (kube.Version, error) {
	binary, err := kube.ParseVersion(cmp.Or(info.GitVersion, info.Major+"."+info.Minor))
	if err != nil || info.EmulationMinor == "" {
		return binary, err
	}
	emulated, err := kube.ParseVersion(cmp.Or(info.EmulationMajor, "1") + "." + info.EmulationMinor)
	if err != nil || emulated != binary.MinorOnly() {
		return emulated, err
	}
	return binary, nil
}

func getVersion(ctx context.Context, config *rest.Config) (version.Info, error) {
	var info version.Info
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return info, err
	}
	body, err := client.RESTClient().Get().AbsPath("/version").Do(ctx).Raw()
	if err != nil {
		return info, err
	}
	if err := json.Unmarshal(body, &info); err != nil {
		return info, fmt.Errorf("the server is no Kubernetes API server: %w", err)
	}
	return info, nil
}
