package apply

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// immutable matches the ways in which the server says that a field cannot change.
var immutable = regexp.MustCompile(
	`immutable|cannot change|may not change|updates to .* are forbidden|may not be (changed|updated)`)

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && immutable.MatchString(err.Error())
}

// needsRecreating reports whether creating the object again would get past err, and lose no data.
func (o *object) needsRecreating(err error) bool {
	otherCause := func(c metav1.StatusCause) bool { return !immutable.MatchString(c.Message) }
	return isImmutable(err) && o.live != nil && !isProtected(o.live) && !slices.ContainsFunc(causesOf(err), otherCause)
}

func (rel *release) explain(o *object, err error) error {
	if o.needsRecreating(err) {
		return fmt.Errorf("%w; use %s to delete the object and create it again", err, rel.OptionName("recreate"))
	}
	return err
}

// makeRoom deletes what must go before an object can be written.
func (rel *release) makeRoom(ctx context.Context, o *object) error {
	for _, old := range o.displaces {
		if err := rel.deleteAndWait(ctx, old); err != nil {
			return err
		}
	}
	switch {
	case !o.recreate || o.live == nil:
		return nil
	case o.is("apps", "StatefulSet"), o.is("apps", "DaemonSet"):
		return rel.deleteKeepingPods(ctx, o)
	}
	return rel.deleteAndWait(ctx, o.live)
}

// deleteKeepingPods leaves a workload's pods running for its successor to adopt,
// which then replaces them by its update strategy.
func (rel *release) deleteKeepingPods(ctx context.Context, o *object) error {
	var pods []corev1.Pod
	old, next := workloadOf(o.live), workloadOf(o.want)
	if old.selector().String() != next.selector().String() {
		all, err := rel.listPods(ctx, o.Namespace)
		if err != nil {
			return err
		}
		pods = filter(all, func(pod corev1.Pod) bool { return metav1.IsControlledBy(&pod, o.live) })
	}
	relabel := func(opts ...client.PatchOption) error {
		for _, pod := range pods {
			labelled := pod.DeepCopy()
			next.makeSelected(labelled)
			if err := rel.client.Patch(ctx, labelled, client.MergeFrom(&pod), opts...); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("give the pod %s the labels of the new %s: %w", pod.Name, o, err)
			}
		}
		return nil
	}
	if err := relabel(client.DryRunAll); err != nil {
		return err
	}
	if err := rel.deleteObject(ctx, o.live, metav1.DeletePropagationOrphan); err != nil {
		return err
	}
	if err := relabel(); err != nil { // only now, or the old workload would replace them
		return err
	}
	return rel.waitDeleted(ctx, o.live)
}

// findDisplaced finds the Services that ask for a node port or cluster IP which another of the add-on gives up.
func (rel *release) findDisplaced(context.Context) error {
	services := filter(rel.objects, func(o *object) bool { return o.is("", "Service") && o.needsWrite() })
	for _, o := range services {
		o.takesAddress = slices.ContainsFunc(services, func(other *object) bool {
			return other != o && sharedAddress(other.live, o.want) != "" && sharedAddress(other.want, o.want) == ""
		})
		for _, old := range rel.dropped {
			address := sharedAddress(old, o.want)
			if address == "" {
				continue
			}
			if hasKeepAnnotation(old) {
				return fmt.Errorf("%s needs the %s of %s, which an annotation says to keep", o, address, refOf(old))
			}
			if !rel.Recreate {
				return fmt.Errorf("%s needs the %s of %s, which it replaces; use %s to delete that one first",
					o, address, refOf(old), rel.OptionName("recreate"))
			}
			o.displaces, o.takesAddress = append(o.displaces, old), true
		}
	}
	return nil
}

// sharedAddress names a node port or cluster IP that two Services both have.
func sharedAddress(a, b *unstructured.Unstructured) string {
	theirs := addressesOf(b)
	for _, address := range addressesOf(a) {
		if slices.Contains(theirs, address) {
			return address
		}
	}
	return ""
}

func addressesOf(u *unstructured.Unstructured) (addresses []string) {
	if u == nil || !refOf(u).is("", "Service") {
		return nil
	}
	spec := decode[corev1.Service](u).Spec
	for _, port := range append(spec.Ports, corev1.ServicePort{NodePort: spec.HealthCheckNodePort}) {
		if port.NodePort != 0 {
			addresses = append(addresses, fmt.Sprint("node port ", port.NodePort))
		}
	}
	if spec.ClusterIP != "" && spec.ClusterIP != corev1.ClusterIPNone {
		addresses = append(addresses, "cluster IP "+spec.ClusterIP)
	}
	return addresses
}

func isAllocated(err error) bool {
	return apierrors.IsInvalid(err) && strings.Contains(err.Error(), "already allocated")
}

// onlyNeedsAddress reports whether a dry run failed only for an address that the apply frees.
func (o *object) onlyNeedsAddress(err error) bool {
	otherCause := func(c metav1.StatusCause) bool { return !strings.Contains(c.Message, "already allocated") }
	return o.takesAddress && isAllocated(err) && !slices.ContainsFunc(causesOf(err), otherCause)
}
