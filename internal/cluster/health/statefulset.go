package health

import (
	"context"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// StuckPods returns the pods that keep a StatefulSet's rollout from going on. Its
// controller replaces no pod while one is not ready, not even the one that is at
// fault. known is false until the controller has seen the present template.
func (c *Checker) StuckPods(
	ctx context.Context, statefulSet *unstructured.Unstructured,
) (stuck []*corev1.Pod, known bool, err error) {
	w, err := convert[workload](statefulSet)
	if err != nil {
		return nil, false, err
	}
	known = true
	err = c.eachPod(ctx, w, func(pod *corev1.Pod) {
		// A pod of the last finished rollout may only be slow to start.
		abandoned := pod.Labels[appsv1.StatefulSetRevisionLabel] != w.Status.CurrentRevision
		switch {
		case isReady(pod) || !abandoned && !checkPod(pod, time.Time{}, c.clock.Now()).hasCause:
		case w.Status.ObservedGeneration < w.Generation:
			known = false
		case w.blockedBy(pod):
			stuck = append(stuck, pod.DeepCopy())
		}
	})
	if apierrors.IsForbidden(err) {
		return nil, true, nil
	}
	return stuck, known, err
}

// blockedBy reports whether this is a StatefulSet that is due to replace the pod, and waits for it to be ready first.
func (w *workload) blockedBy(pod *corev1.Pod) bool {
	if w.Kind != "StatefulSet" || !w.rolls() || w.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return false
	}
	ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, w.Name+"-"))
	update := w.Spec.UpdateStrategy.RollingUpdate
	if update != nil && update.Partition != nil && ordinal < int(*update.Partition) {
		return false
	}
	return pod.Labels[appsv1.StatefulSetRevisionLabel] != w.Status.UpdateRevision
}
