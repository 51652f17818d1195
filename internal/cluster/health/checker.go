package health

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Checker looks behind an object's status: at its pods, their logs and their events.
type Checker struct {
	client kubernetes.Interface
	clock  *Clock
}

// NewChecker returns a checker for the cluster at config, whose time clock keeps.
func NewChecker(config *rest.Config, clock *Clock) (*Checker, error) {
	client, err := kubernetes.NewForConfig(config)
	return &Checker{client, clock}, err
}

// Check returns what is wrong with an object. A failure from before since, when
// the add-on was last changed, is not held against it. An account that may not
// read pods gets the verdict of [Of].
func (c *Checker) Check(ctx context.Context, live *unstructured.Unstructured, since time.Time) Problem {
	problem, err := c.diagnose(ctx, live, since)
	switch {
	case apierrors.IsForbidden(err):
		return Of(live)
	case err != nil:
		problem = Problem{ReasonUnreadable, err.Error()}
	}
	return problem.about(live)
}

func (c *Checker) diagnose(ctx context.Context, live *unstructured.Unstructured, since time.Time) (Problem, error) {
	own := statusOf(live)
	if live.GetDeletionTimestamp() != nil {
		return own, nil
	}
	switch kindOf(live) {
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "Job.batch":
		w, err := convert[workload](live)
		if err != nil {
			return own, err
		}
		return c.checkWorkload(ctx, w, own, since)
	case "Pod":
		pod, err := convert[corev1.Pod](live)
		if err != nil {
			return own, err
		}
		if found := checkPod(pod, since, c.clock.Now()); found.Reason != "" {
			return c.explain(ctx, found, since), nil
		}
	case "PersistentVolumeClaim":
		if waits, err := c.waitsForConsumer(ctx, live); waits || err != nil {
			return Problem{}, err
		}
	}
	return own, nil
}

// waitsForConsumer reports whether a claim is unbound only because no pod uses it yet.
func (c *Checker) waitsForConsumer(ctx context.Context, live *unstructured.Unstructured) (bool, error) {
	claim, err := convert[corev1.PersistentVolumeClaim](live)
	if err != nil {
		return false, err
	}
	name := claim.Spec.StorageClassName
	isBinding := claim.Annotations["volume.kubernetes.io/selected-node"] != "" || claim.Spec.VolumeName != ""
	if claim.Status.Phase != corev1.ClaimPending || isBinding || name == nil || *name == "" {
		return false, nil
	}
	class, err := c.client.StorageV1().StorageClasses().Get(ctx, *name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	mode := class.VolumeBindingMode
	return mode != nil && *mode == storagev1.VolumeBindingWaitForFirstConsumer, nil
}

func convert[T any](live *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, typed)
}

// Clock tells the API server's time, with which objects' timestamps can be
// compared even where this machine's clock is wrong.
type Clock struct{ offset atomic.Int64 }

// Now is in whole seconds, as those timestamps are.
func (c *Clock) Now() time.Time {
	return time.Now().Add(time.Duration(c.offset.Load())).UTC().Truncate(time.Second)
}

// Wrap sets the clock by the Date header of each response.
func (c *Clock) Wrap(next http.RoundTripper) http.RoundTripper { return clockTransport{c, next} }

type clockTransport struct {
	clock *Clock
	next  http.RoundTripper
}

func (t clockTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		t.clock.offset.Store(int64(time.Until(date)))
	}
	return resp, nil
}

// WrappedRoundTripper lets client-go reach the transport, to cancel a request.
func (t clockTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
