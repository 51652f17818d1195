package apply

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/pkg/manifest"
)

// workload is what Deployments, StatefulSets and DaemonSets have in common.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas *int32                 `json:"replicas"`
		Selector *metav1.LabelSelector  `json:"selector"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64 `json:"observedGeneration"`
		ReadyReplicas          int32 `json:"readyReplicas"`
		UpdatedReplicas        int32 `json:"updatedReplicas"`
		NumberReady            int32 `json:"numberReady"`
		UpdatedNumberScheduled int32 `json:"updatedNumberScheduled"`
	} `json:"status"`
}

// decode reads what it can of an object. The server is the one to refuse a malformed one.
func decode[T any](u *unstructured.Unstructured) *T {
	typed := new(T)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed)
	return typed
}

func view(u *unstructured.Unstructured) manifest.Object { return manifest.Object{Content: u.Object} }

func workloadOf(u *unstructured.Unstructured) *workload { return decode[workload](u) }

func (w *workload) selector() labels.Selector { return selectorOr(w.Spec.Selector, labels.Nothing()) }

func selectorOr(s *metav1.LabelSelector, unset labels.Selector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if s == nil || err != nil {
		return unset
	}
	return selector
}

func (w *workload) selects(pod corev1.Pod) bool {
	return pod.Namespace == w.Namespace && w.selector().Matches(labels.Set(pod.Labels))
}

// makeSelected gives a pod the template's value of each label that the selector asks about.
func (w *workload) makeSelected(pod *corev1.Pod) {
	requirements, _ := w.selector().Requirements()
	for _, requirement := range requirements {
		delete(pod.Labels, requirement.Key())
		if value, has := w.Spec.Template.Labels[requirement.Key()]; has {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, requirement.Key(), value)
		}
	}
}

// listPods returns the pods of a namespace that run, or are about to.
func (c *Cluster) listPods(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	var list corev1.PodList
	if err := c.client.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list the pods in %s: %w", namespace, err)
	}
	return filter(list.Items, func(pod corev1.Pod) bool {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		return !ended && pod.DeletionTimestamp == nil
	}), nil
}

// podInput is an object that a pod is given.
type podInput struct {
	kind, name string
	// key is the one key of a ConfigMap or Secret that the pod reads, if it reads only one.
	key string
	// frozen marks what a container reads once, as it starts.
	frozen bool
}

func (in podInput) in(namespace string) manifest.ID {
	return manifest.ID{Kind: in.kind, Namespace: namespace, Name: in.name}
}

func inputsOf(spec corev1.PodSpec) []podInput {
	inputs := []podInput{{kind: "ServiceAccount", name: spec.ServiceAccountName}}
	for _, secret := range spec.ImagePullSecrets {
		inputs = append(inputs, podInput{kind: "Secret", name: secret.Name})
	}
	for _, volume := range spec.Volumes {
		inputs = append(inputs, volumeInputs(volume, "")...)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		inputs = append(inputs, envInputs(container)...)
		for _, mount := range container.VolumeMounts {
			i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
			if subPath := mount.SubPath + mount.SubPathExpr; i >= 0 && subPath != "" {
				inputs = append(inputs, volumeInputs(spec.Volumes[i], subPath)...)
			}
		}
	}
	return inputs
}

func envInputs(container corev1.Container) (inputs []podInput) {
	for _, from := range container.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			inputs = append(inputs, podInput{"ConfigMap", ref.Name, "", true})
		}
		if ref := from.SecretRef; ref != nil {
			inputs = append(inputs, podInput{"Secret", ref.Name, "", true})
		}
	}
	for _, env := range container.Env {
		if env.ValueFrom == nil {
			continue
		}
		if ref := env.ValueFrom.ConfigMapKeyRef; ref != nil {
			inputs = append(inputs, podInput{"ConfigMap", ref.Name, ref.Key, true})
		}
		if ref := env.ValueFrom.SecretKeyRef; ref != nil {
			inputs = append(inputs, podInput{"Secret", ref.Name, ref.Key, true})
		}
	}
	return inputs
}

// volumeInputs returns what a volume holds or, given a subPath, what is frozen by mounting that.
func volumeInputs(volume corev1.Volume, subPath string) (inputs []podInput) {
	add := func(kind, name string, items []corev1.KeyToPath) {
		if subPath == "" || strings.Contains(subPath, "$(") {
			inputs = append(inputs, podInput{kind, name, "", subPath != ""})
			return
		}
		if len(items) == 0 {
			items = []corev1.KeyToPath{{Key: path.Clean(subPath), Path: subPath}}
		}
		for _, item := range items {
			if strings.HasPrefix(path.Clean(item.Path)+"/", path.Clean(subPath)+"/") {
				inputs = append(inputs, podInput{kind, name, item.Key, true})
			}
		}
	}
	switch {
	case volume.ConfigMap != nil:
		add("ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Items)
	case volume.Secret != nil:
		add("Secret", volume.Secret.SecretName, volume.Secret.Items)
	case volume.PersistentVolumeClaim != nil:
		inputs = append(inputs, podInput{kind: "PersistentVolumeClaim", name: volume.PersistentVolumeClaim.ClaimName})
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				add("ConfigMap", source.ConfigMap.Name, source.ConfigMap.Items)
			}
			if source.Secret != nil {
				add("Secret", source.Secret.Name, source.Secret.Items)
			}
		}
	}
	return inputs
}
