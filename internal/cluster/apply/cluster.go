// Package apply makes a cluster hold a selection of add-ons, and says whether
// they are healthy. It is the one install path of both `bundlectl apply` and the
// operator. Choosing and customising add-ons is left to package addon.
//
// Every object is written to the add-on's [Inventory] before it is created, and
// leaves it only after it is gone, so a run may be killed at any point.
package apply

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/health"
	"bundlectl.dev/pkg/kube"
)

const (
	// AddonLabel names the add-on that owns an object. Namespaces, which add-ons
	// may share, do not have it.
	AddonLabel = "bundlectl.dev/addon"
	// managedLabel marks a Namespace that was made for add-ons. No other is ever deleted.
	managedLabel = "bundlectl.dev/managed"

	fieldManager = "bundlectl"
	// patchManager makes the few changes that are no apply. The next apply takes its fields over.
	patchManager = "bundlectl-once"
	// concurrency bounds the requests that are made at once.
	concurrency = 16
)

// Cluster is a connection to one cluster. It is safe for concurrent use.
type Cluster struct {
	config  *rest.Config
	client  client.Client
	checker *health.Checker
	clock   *health.Clock
}

// Connect returns the cluster that a kubeconfig names, for a command that keeps
// no log. It makes no request.
func Connect(opts cluster.Options) (*Cluster, error) {
	config, err := cluster.Config(opts)
	if err != nil {
		return nil, err
	}
	discardLogs()
	return New(config)
}

var discardLogs = sync.OnceFunc(func() {
	log.SetLogger(logr.Discard())  // or, half a minute in, controller-runtime prints a stack to say that it has no log
	klog.SetLogger(logr.Discard()) // or client-go reports each request that another's failure cut short
})

// New returns the cluster at config. Kinds are discovered one API group at a
// time, so an aggregated API that is down stops only what uses it.
func New(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	if config.Timeout == 0 {
		config.Timeout = 2 * time.Minute // discovery takes no context
	}
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		config.WarningHandlerWithContext = serverWarnings{}
	}
	clock := &health.Clock{}
	config.Wrap(clock.Wrap)
	c, err := client.New(config, client.Options{})
	if err != nil {
		return nil, err
	}
	checker, err := health.NewChecker(config, clock)
	return &Cluster{config: config, client: c, checker: checker, clock: clock}, err
}

// Version returns the Kubernetes version whose APIs the cluster serves.
func (c *Cluster) Version(ctx context.Context) (kube.Version, error) {
	return cluster.VersionOf(ctx, c.config)
}

// ID returns the UID of kube-system, which places the cluster in staged rollouts.
func (c *Cluster) ID(ctx context.Context) (string, error) {
	var namespace corev1.Namespace
	if err := c.client.Get(ctx, client.ObjectKey{Name: "kube-system"}, &namespace); err != nil {
		return "", fmt.Errorf("read the cluster's id: %w", err)
	}
	return string(namespace.UID), nil
}

// Facts returns what choosing add-ons depends on. An id replaces the cluster's own.
// If only the id cannot be read, the rest comes with the error.
func (c *Cluster) Facts(ctx context.Context, id string) (facts addon.Cluster, err error) {
	facts = addon.Cluster{ID: id, Installed: c, ConfigMaps: c.ConfigMap, Serves: c.Serves}
	if facts.Kubernetes, err = c.Version(ctx); err == nil && id == "" {
		facts.ID, err = c.ID(ctx)
	}
	return facts, err
}

// ConfigMap is an [addon.ConfigMapReader].
func (c *Cluster) ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	var cm corev1.ConfigMap
	if err := c.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &cm); err != nil {
		return nil, fmt.Errorf("in namespace %s: %w", namespace, err)
	}
	data := map[string][]byte{}
	for key, value := range cm.BinaryData {
		data[key] = value
	}
	for key, value := range cm.Data {
		data[key] = []byte(value)
	}
	return data, nil
}

// get returns an object, or nil if there is none. Where the cluster no longer
// serves the version that the object was applied in, it asks for another.
func (c *Cluster) get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	kind := ref.kind()
	u, err := c.getAs(ctx, ref, kind)
	if !meta.IsNoMatchError(err) {
		return u, err
	}
	mapping, err := c.client.RESTMapper().RESTMapping(schema.GroupKind{Group: ref.ID().Group, Kind: kind.Kind})
	if err == nil {
		u, err = c.getAs(ctx, ref, mapping.GroupVersionKind)
	}
	if meta.IsNoMatchError(err) {
		return nil, nil // objects go with their kind
	}
	return u, err
}

func (c *Cluster) getAs(
	ctx context.Context, ref Ref, kind schema.GroupVersionKind,
) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind)
	err := c.client.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, u)
	switch {
	case err == nil:
		return u, nil
	case apierrors.IsNotFound(err) && !meta.IsNoMatchError(err):
		if isUnservedPath(err) {
			return nil, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
		}
		return nil, nil
	}
	return nil, fmt.Errorf("read %s: %w", ref, err)
}

// isUnservedPath tells "no such API", which a stale mapping leads to, from "no such object".
func isUnservedPath(err error) bool {
	var status *apierrors.StatusError
	return apierrors.IsUnexpectedServerError(err) ||
		errors.As(err, &status) && (status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == "")
}

// poll calls check until it has nothing left to wait for, or the time is up. It
// returns what check waited for last.
func poll(ctx context.Context, timeout time.Duration, check func() (waiting string, err error)) (string, error) {
	deadline := time.Now().Add(timeout)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		waiting, err := check()
		if err != nil || waiting == "" || !time.Now().Before(deadline) {
			return waiting, err
		}
		if retry.Sleep(ctx, min(pause, time.Until(deadline))) != nil {
			return waiting, ctx.Err()
		}
	}
}

// retryWhile makes a write again as long as its error is one that may pass.
func retryWhile(ctx context.Context, passes func(error) bool, write func() error) error {
	return retry.Policy{If: passes, Delay: 100 * time.Millisecond, MaxDelay: time.Second}.Do(ctx, write)
}

type warnKey struct{}

// serverWarnings hands the API server's warnings, such as those about deprecated
// APIs and pod security, to the run that caused them.
type serverWarnings struct{}

func (serverWarnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if warn, ok := ctx.Value(warnKey{}).(func(string)); ok && text != "" {
		warn(text)
	}
}
