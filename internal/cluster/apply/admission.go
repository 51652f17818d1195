package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"bundlectl.dev/internal/addon/kinds"
	"bundlectl.dev/pkg/manifest"
)

// An add-on's own webhooks and policies see none of its objects on an install,
// since they are registered last. This file and exempt.go keep them from
// blocking an upgrade, or the way back from a broken one.

// admissionState is what a release knows of its webhooks and policies.
type admissionState struct {
	admission        []*unstructured.Unstructured
	hasLiveAdmission bool
	webhooks         []admissionv1.ValidatingWebhook
	// converted holds the Service that converts each custom kind which has one.
	converted map[schema.GroupKind]*admissionv1.ServiceReference
	exemption exemption

	backendsOnce sync.Once
	backendsErr  error
}

// webhooksOf returns the fields that validating and mutating webhooks share.
func webhooksOf(u *unstructured.Unstructured) []admissionv1.ValidatingWebhook {
	return decode[admissionv1.ValidatingWebhookConfiguration](u).Webhooks
}

// findAdmission notes the add-on's admission objects, both as they are and as they will be.
func (rel *release) findAdmission() {
	rel.admission = filter(rel.dropped,
		func(u *unstructured.Unstructured) bool { return refOf(u).stage() == manifest.StageAdmission })
	rel.hasLiveAdmission = len(rel.admission) > 0
	for _, o := range rel.inStage(manifest.StageAdmission) {
		rel.admission = append(rel.admission, o.want.DeepCopy())
		if o.live != nil {
			rel.admission, rel.hasLiveAdmission = append(rel.admission, o.live), true
		}
	}
	rel.converted = map[schema.GroupKind]*admissionv1.ServiceReference{}
	for _, o := range rel.objects {
		service, _ := o.content().Get("spec", "conversion", "webhook", "clientConfig", "service").(map[string]any)
		if o.isCRD() && service != nil {
			rel.converted[kinds.DefinedBy(o.content())] = decode[admissionv1.ServiceReference](
				&unstructured.Unstructured{Object: service})
		}
	}
	for _, u := range rel.admission {
		rel.webhooks = append(rel.webhooks, webhooksOf(u)...)
		rel.exemption.made = rel.exemption.made || u.GetAnnotations()[exemptAnnotation] != ""
	}
}

// isOwnAdmission reports whether a request was stopped by one of the add-on's webhooks or policies.
func (rel *release) isOwnAdmission(err error) bool {
	if err == nil {
		return false
	}
	webhook := func(w admissionv1.ValidatingWebhook) bool {
		return strings.Contains(err.Error(), fmt.Sprintf("webhook %q", w.Name))
	}
	binding := func(u *unstructured.Unstructured) bool {
		return strings.Contains(err.Error(), "with binding '"+u.GetName()+"'")
	}
	return slices.ContainsFunc(rel.webhooks, webhook) || slices.ContainsFunc(rel.admission, binding)
}

func isWebhookDown(err error) bool {
	return err != nil &&
		(strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "conversion webhook for"))
}

// goesToOwnWebhook reports whether one of the add-on's pods checks or converts a custom resource.
func (rel *release) goesToOwnWebhook(o *object) bool {
	if o.stage() != manifest.StageCustom {
		return false
	}
	kind := o.kind().GroupKind()
	resource, _ := rel.custom.Resource(
		manifest.Object{Content: map[string]any{"apiVersion": o.APIVersion, "kind": o.Kind}})
	checks := func(w admissionv1.ValidatingWebhook) bool { return covers(w, kind.Group, resource.Name) }
	return rel.converted[kind] != nil || rel.hasLiveAdmission && slices.ContainsFunc(rel.webhooks, checks)
}

func covers(w admissionv1.ValidatingWebhook, group, resource string) bool {
	has := func(list []string, item string) bool {
		return slices.Contains(list, item) || slices.Contains(list, "*") || slices.Contains(list, "*/*")
	}
	return slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return has(rule.APIGroups, group) && has(rule.Resources, resource)
	})
}

// backends returns the workloads that serve the add-on's webhooks.
func (rel *release) backends() (backends []*object) {
	for _, w := range rel.webhooks {
		backends = append(backends, rel.behind(w.ClientConfig.Service)...)
	}
	for _, service := range rel.converted {
		backends = append(backends, rel.behind(service)...)
	}
	slices.SortFunc(backends, func(a, b *object) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(backends)
}

// behind returns the workloads that one of the add-on's Services selects.
func (rel *release) behind(ref *admissionv1.ServiceReference) []*object {
	if ref == nil {
		return nil
	}
	service := rel.byID[manifest.ID{Kind: "Service", Namespace: ref.Namespace, Name: ref.Name}]
	if service == nil {
		return nil
	}
	selector := decode[corev1.Service](service.want).Spec.Selector
	return filter(rel.objects, func(o *object) bool {
		return o.isWorkload() && o.Namespace == ref.Namespace && len(selector) > 0 &&
			labels.SelectorFromSet(selector).Matches(labels.Set(workloadOf(o.want).Spec.Template.Labels))
	})
}

// wasServing reports whether the old pods of a workload would answer for those that are on their way.
func wasServing(o *object) bool {
	if o.live == nil || !o.needsWrite() {
		return false
	}
	status := workloadOf(o.live).Status
	return status.ReadyReplicas+status.NumberReady > 0
}

// waitForBackends waits for the new pods of the add-on's webhooks, once.
func (rel *release) waitForBackends(ctx context.Context) error {
	rel.backendsOnce.Do(func() {
		rel.Progress("waiting for the webhook of " + rel.addon.Name)
		if err := rel.waitForObjects(ctx, rel.backends()); err != nil {
			rel.backendsErr = fmt.Errorf("its custom resources need its webhook, which is not ready: %w", err)
		}
	})
	return rel.backendsErr
}

// whenWebhookServes makes a write, and again when the webhook's pods are ready if it fails for want of them.
func (rel *release) whenWebhookServes(ctx context.Context, write func() error) error {
	if err := write(); !isWebhookDown(err) {
		return err
	}
	if err := rel.waitForBackends(ctx); err != nil {
		return err
	}
	return write()
}

// blockedBackends returns the workloads about to be written whose new pods
// could be admitted only by the webhook that they themselves serve.
func (rel *release) blockedBackends(ctx context.Context) (blocked []*object) {
	for _, w := range rel.webhooks {
		failsOpen := w.FailurePolicy != nil && *w.FailurePolicy == admissionv1.Ignore
		if failsOpen || !covers(w, "", "pods") && !covers(w, "apps", "replicasets") {
			continue
		}
		for _, o := range rel.behind(w.ClientConfig.Service) {
			if o.needsWrite() && !slices.Contains(blocked, o) && rel.selectsPodsOf(ctx, w, o) {
				blocked = append(blocked, o)
			}
		}
	}
	return blocked
}

func (rel *release) selectsPodsOf(ctx context.Context, w admissionv1.ValidatingWebhook, o *object) bool {
	if !selectorOr(w.ObjectSelector, labels.Everything()).Matches(labels.Set(workloadOf(o.want).Spec.Template.Labels)) {
		return false
	}
	namespace := labels.Set{corev1.LabelMetadataName: o.Namespace}
	if live, _ := rel.get(ctx, namespaceRef(o.Namespace)); live != nil {
		namespace = live.GetLabels()
	}
	return selectorOr(w.NamespaceSelector, labels.Everything()).Matches(namespace)
}

// waitForPodCreation waits until each workload has a pod of its new template, ready or not.
func (rel *release) waitForPodCreation(ctx context.Context, workloads []*object) error {
	for _, o := range workloads {
		waiting, err := poll(ctx, min(rel.Timeout, time.Minute), func() (string, error) {
			live, err := rel.get(ctx, o.Ref)
			if live == nil {
				return "", err
			}
			w := workloadOf(live)
			wantsNone := w.Spec.Replicas != nil && *w.Spec.Replicas == 0
			updated := w.Status.UpdatedReplicas + w.Status.UpdatedNumberScheduled
			if wantsNone || w.Status.ObservedGeneration >= w.Generation && updated > 0 {
				return "", nil
			}
			return "no new pod", nil
		})
		if err != nil {
			return err
		}
		if waiting != "" {
			warnf(ctx, "%s has no new pod yet, and the webhook that it serves must admit its pods", o)
		}
	}
	return nil
}
