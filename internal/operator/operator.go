// Package operator keeps a cluster's Addons installed and reports their health.
// It decides when to resolve and apply, and does both as the command line does.
//
// +groupName=bundlectl.dev
// +versionName=v1
package operator

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/cluster/apply"
)

// Options configure the operator.
type Options struct {
	// Namespace holds the Secrets that Addons name, and the leader's Lease.
	Namespace string
	// MetricsAddress and ProbeAddress are where to listen. Empty is nowhere.
	MetricsAddress, ProbeAddress string
	// Resync is the longest time between two reconciles of an Addon. Zero is a minute.
	Resync time.Duration
	// Network holds the source policy and the CAs for every Addon.
	Network catalog.Options
	// Log receives all that is logged, by libraries too.
	Log *slog.Logger
}

// Run serves until ctx ends. Of several copies, the one with the lease acts.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	opts.Resync = cmp.Or(opts.Resync, time.Minute)
	opts.Log = cmp.Or(opts.Log, slog.Default())
	logger := logr.FromSlogHandler(opts.Log.Handler())
	log.SetLogger(logger)
	klog.SetLogger(logger)

	if err := checkAccess(ctx, config); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := clientscheme.AddToScheme(scheme); err != nil {
		return err
	}
	scheme.AddKnownTypes(groupVersion, &Addon{}, &AddonList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	installed, err := labels.Parse(apply.AddonLabel)
	if err != nil {
		return err
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultLabelSelector: installed,
			DefaultTransform:     cache.TransformStripManagedFields(),
			ByObject:             map[client.Object]cache.ByObject{&Addon{}: {Label: labels.Everything()}},
		},
		Metrics:                       metricsserver.Options{BindAddress: "0"}, // serveMetrics does it,
		HealthProbeBindAddress:        opts.ProbeAddress,
		LeaderElection:                true,
		LeaderElectionID:              "bundle-operator",
		LeaderElectionNamespace:       opts.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := cmp.Or(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	// Not the manager's client: a status from a cache could hold an old sequence.
	direct, err := client.New(config, client.Options{Scheme: scheme, Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	cluster, err := apply.New(config)
	if err != nil {
		return err
	}
	r := &reconciler{
		Options: opts, config: config, client: direct, cluster: cluster,
		metrics: &collector{managed: map[string]observation{}},
		events:  mgr.GetEventRecorder("bundle-operator"), watcher: &watcher{cache: mgr.GetCache()},
	}
	err = builder.ControllerManagedBy(mgr).
		For(&Addon{}, builder.WithPredicates(
			predicate.Funcs{UpdateFunc: r.cancelOnDelete},
			predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}),
		)).
		WatchesRawSource(r.watcher).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(r)
	if err != nil {
		return err
	}
	err = cmp.Or(metrics.Registry.Register(r.metrics), mgr.Add(manager.RunnableFunc(r.observeCluster)))
	if err == nil && opts.MetricsAddress != "" {
		err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			return serveMetrics(ctx, opts.MetricsAddress, opts.Log)
		}))
	}
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// checkAccess ends an operator that could not do its work, well within the
// minReadySeconds after which its pod would replace one that can.
func checkAccess(ctx context.Context, config *rest.Config) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	addons, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	for {
		_, err := addons.Resource(groupVersion.WithResource("addons")).List(ctx, metav1.ListOptions{Limit: 1})
		if err == nil {
			return nil
		}
		if retry.Sleep(ctx, time.Second) != nil {
			return fmt.Errorf("list the Addons, whose CRD is in the operator's manifest: %w", err)
		}
	}
}
