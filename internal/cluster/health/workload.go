package health

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// workload holds what is read of any object that runs pods.
type workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Selector                *metav1.LabelSelector            `json:"selector"`
		ProgressDeadlineSeconds int                              `json:"progressDeadlineSeconds"`
		PodManagementPolicy     appsv1.PodManagementPolicyType   `json:"podManagementPolicy"`
		UpdateStrategy          appsv1.StatefulSetUpdateStrategy `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64                        `json:"observedGeneration"`
		CurrentRevision        string                       `json:"currentRevision"`
		UpdateRevision         string                       `json:"updateRevision"`
		CurrentNumberScheduled int                          `json:"currentNumberScheduled"`
		UpdatedNumberScheduled int                          `json:"updatedNumberScheduled"`
		Conditions             []appsv1.DeploymentCondition `json:"conditions"`
	} `json:"status"`
}

// checkWorkload finds the worst of a workload's pods. own is the verdict on its status.
func (c *Checker) checkWorkload(ctx context.Context, w *workload, own Problem, since time.Time) (Problem, error) {
	isJob, now := w.Kind == "Job", c.clock.Now()
	if isJob && own.Reason == "" || !isJob && w.Status.ObservedGeneration < w.Generation {
		return own, nil // its pods are those of the past
	}
	own = w.correct(own, since, now)
	counts, err := c.podFilter(ctx, w, own.Reason == "")
	if err != nil {
		return own, err
	}
	var worst podProblem
	pods := 0
	err = c.eachPod(ctx, w, func(pod *corev1.Pod) {
		if counts(pod) {
			pods++
			worst = worse(worst, w.checkPod(pod, since, now))
		}
	})
	switch {
	case err != nil:
		return own, err
	case worst.Reason != "":
		found := c.explain(ctx, worst, since)
		message := fmt.Sprintf("pod %q: %s", worst.pod.Name, found.Message)
		if own.Reason == ReasonFailed {
			return own.with(message), nil
		}
		return Problem{found.Reason, message}, nil
	case own.Reason != "" && pods == 0 && w.Kind != "Deployment": // which has that warning as a condition
		return own.with(c.lastWarning(ctx, w, since)), nil
	}
	return own, nil
}

// correct adds what the conditions say to kstatus's verdict.
func (w *workload) correct(own Problem, since, now time.Time) Problem {
	deadline := since.Add(time.Duration(w.Spec.ProgressDeadlineSeconds) * time.Second)
	for _, c := range w.Status.Conditions {
		updated := c.LastUpdateTime.Time
		switch {
		case own.Reason == "" || c.Status == corev1.ConditionUnknown:
		case c.Reason == "ProgressDeadlineExceeded" && !updated.IsZero() && updated.Before(since) &&
			now.Before(deadline):
			// The controller leaves an earlier rollout's condition until this one makes progress.
			own = Problem{ReasonProgressing, "the rollout has not finished"}
		case c.Status == corev1.ConditionTrue && (c.Type == appsv1.DeploymentReplicaFailure || c.Type == "Failed"):
			own.Message = cmp.Or(c.Message, own.Message)
		}
	}
	return own
}

func (w *workload) checkPod(pod *corev1.Pod, since, now time.Time) podProblem {
	found := checkPod(pod, since, now)
	switch {
	case w.Kind == "Job" && (found.crashed != nil || pod.Status.Phase == corev1.PodFailed):
		found.Reason = ReasonProgressing // its backoffLimit says when it has failed
	case found.Reason == ReasonFailed && w.blockedBy(pod):
		found.Message = "it holds up the rollout, and must be deleted: " + found.Message
	}
	return found
}

// podFilter picks the pods that decide the workload's health: those of its present
// template, since the others are on their way out.
func (c *Checker) podFilter(ctx context.Context, w *workload, rolledOut bool) (func(*corev1.Pod) bool, error) {
	labelled := func(key, value string) func(*corev1.Pod) bool {
		return func(pod *corev1.Pod) bool { return pod.Labels[key] == value }
	}
	switch {
	case w.Kind == "Deployment" && !rolledOut:
		hash, err := c.templateHash(ctx, w)
		return labelled(appsv1.DefaultDeploymentUniqueLabelKey, hash), err
	case w.Kind == "DaemonSet" && w.rolls() && w.Status.UpdatedNumberScheduled < w.Status.CurrentNumberScheduled:
		return labelled("pod-template-generation", w.Annotations[appsv1.DeprecatedTemplateGeneration]), nil
	case w.Kind == "StatefulSet" && w.rolls() && w.Spec.PodManagementPolicy == appsv1.ParallelPodManagement:
		return labelled(appsv1.StatefulSetRevisionLabel, w.Status.UpdateRevision), nil
	}
	return func(*corev1.Pod) bool { return true }, nil
}

func (w *workload) rolls() bool {
	return w.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType
}

// templateHash returns the label of the pods of a Deployment's newest ReplicaSet.
func (c *Checker) templateHash(ctx context.Context, w *workload) (string, error) {
	const revision = "deployment.kubernetes.io/revision"
	sets, err := c.client.AppsV1().ReplicaSets(w.Namespace).List(ctx, w.listOptions())
	if err != nil {
		return "", err
	}
	for _, set := range sets.Items {
		if metav1.IsControlledBy(&set, w) && set.Annotations[revision] == w.Annotations[revision] {
			return set.Labels[appsv1.DefaultDeploymentUniqueLabelKey], nil
		}
	}
	return "", nil
}

func (w *workload) listOptions() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Spec.Selector)}
}

// eachPod visits the workload's own pods, but not those that are being deleted
// or that it has replaced, as it does an evicted one.
func (c *Checker) eachPod(ctx context.Context, w *workload, visit func(*corev1.Pod)) error {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return c.client.CoreV1().Pods(w.Namespace).List(ctx, opts)
	})
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, w.listOptions(), func(item runtime.Object) error {
		pod := item.(*corev1.Pod)
		replaced := pod.Status.Phase == corev1.PodFailed && w.Kind != "Job"
		if w.owns(pod) && pod.DeletionTimestamp == nil && !replaced {
			visit(pod)
		}
		return nil
	})
}

func (w *workload) owns(pod *corev1.Pod) bool {
	if w.Kind != "Deployment" {
		return metav1.IsControlledBy(pod, w)
	}
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Name == w.Name+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
}
