package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	admission "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/cluster/apply"
)

var (
	policyKind  = admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy")
	bindingKind = admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding")
)

// allowEdit admits the listed users and Kubernetes itself, whose controllers
// scale, collect and annotate what the add-on made.
const allowEdit = `request.userInfo.username in %s || request.userInfo.username.startsWith('system:kube-') ||
has(request.userInfo.groups) &&
request.userInfo.groups.exists(g, g in ['system:nodes', 'system:serviceaccounts:kube-system'])`

// onlyRestarts holds for the edit that `kubectl rollout restart` makes.
var onlyRestarts = strings.Join([]string{
	"request.operation == 'UPDATE' && request.resource.group == 'apps'",
	"has(object.spec) && has(object.spec.template)",
	sameExcept("metadata", "generation", "managedFields"),
	sameExcept("spec", "template"),
	sameExcept("spec.template", "metadata"),
	sameExcept("spec.template.metadata", "annotations"),
	sameExcept("spec.template.metadata.?annotations.orValue({})", "kubectl.kubernetes.io/restartedAt"),
}, " &&\n")

// sameExcept returns a CEL test that an update leaves a map as it is, but for some keys.
func sameExcept(path string, keys ...string) string {
	return fmt.Sprintf("object.%[1]s.all(k, k in %[2]s || k in oldObject.%[1]s && "+
		"object.%[1]s[k] == oldObject.%[1]s[k]) && "+
		"oldObject.%[1]s.all(k, k in %[2]s || k in object.%[1]s)", path, celList(keys))
}

// policyNames are those for the objects themselves, and for their scale
// subresource, which carries no labels to select by.
func policyNames(a *Addon) (objects, scale string) {
	return a.Name + ".protect.bundlectl.dev", a.Name + ".scale.protect.bundlectl.dev"
}

// applyAndProtect protects first as well if the add-on has hooks with accounts, which may edit its objects.
func (r *reconciler) applyAndProtect(ctx context.Context, a *Addon, s *state) error {
	var err error
	if len(s.hookAccounts(a)) > 0 {
		err = r.protect(ctx, a, s)
	}
	return errors.Join(r.apply(ctx, a, s), cmp.Or(err, r.protect(ctx, a, s)))
}

func (s *state) hookAccounts(a *Addon) (users []string) {
	if s.accepted == nil {
		return nil
	}
	for _, chosen := range s.accepted.selection.Addons {
		for _, o := range chosen.Hooks {
			if chosen.Name == a.Name && o.Kind() == "ServiceAccount" {
				users = append(users, accountUser(cmp.Or(o.Namespace(), "default")+"/"+o.Name()))
			}
		}
	}
	return users
}

// protect makes the admission policies of an Addon, or removes them. It acts as
// the operator, so that an add-on's own account needs no right to them.
func (r *reconciler) protect(ctx context.Context, a *Addon, s *state) error {
	if !a.Spec.Protect || a.Spec.Suspend || a.DeletionTimestamp != nil {
		return r.unprotect(ctx, a, s)
	}
	inv, err := r.cluster.Inventory(ctx, a.Name)
	if inv == nil {
		return err
	}
	s.unprotected = false
	_, err = r.client.RESTMapper().RESTMapping(policyKind.GroupKind(), policyKind.Version)
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("%w: protect needs Kubernetes 1.30 or newer", errInvalid)
	}
	self := &authenticationv1.SelfSubjectReview{}
	if err := r.client.Create(ctx, self); err != nil {
		return fmt.Errorf("protect: ask who the operator is: %w", err)
	}
	users := slices.Concat([]string{self.Status.UserInfo.Username, "system:apiserver"}, a.Spec.ProtectExcept,
		s.hookAccounts(a))
	if a.Spec.ServiceAccount != "" {
		users = append(users, accountUser(a.Spec.ServiceAccount))
	}
	scalable := []string{}
	for _, e := range inv.Current() {
		switch e.APIVersion + " " + e.Kind {
		case "v1 ServiceAccount": // add-ons write to their own Secrets and webhooks
			users = append(users, accountUser(e.Namespace+"/"+e.Name))
		case "apps/v1 Deployment":
			scalable = append(scalable, "deployments/"+e.Namespace+"/"+e.Name)
		case "apps/v1 StatefulSet":
			scalable = append(scalable, "statefulsets/"+e.Namespace+"/"+e.Name)
		}
	}
	byLabel := applymeta.LabelSelector().WithMatchLabels(map[string]string{apply.AddonLabel: a.Name})
	byName := admission.MatchCondition().WithName("of-the-add-on").WithExpression(
		"request.resource.resource + '/' + request.namespace + '/' + request.name in " + celList(scalable))
	objects, scale := policyNames(a)
	objectsPolicy := denyEdits(a, users, editsOf("*", "*").WithObjectSelector(byLabel))
	scalePolicy := denyEdits(a, users, editsOf("apps", "deployments/scale", "statefulsets/scale"))
	return errors.Join(
		r.applyPolicy(ctx, a, objects, objectsPolicy),
		r.applyPolicy(ctx, a, scale, scalePolicy.WithMatchConditions(byName)),
	)
}

type (
	policySpec = admission.ValidatingAdmissionPolicySpecApplyConfiguration
	matchSpec  = admission.MatchResourcesApplyConfiguration
)

func editsOf(group string, resources ...string) *matchSpec {
	return admission.MatchResources().WithResourceRules(admission.NamedRuleWithOperations().
		WithOperations(admissionv1.Update, admissionv1.Delete).
		WithAPIGroups(group).WithAPIVersions("*").WithResources(resources...))
}

func denyEdits(a *Addon, except []string, match *matchSpec) *policySpec {
	message := fmt.Sprintf("the Addon %[1]s protects this object: change the Addon, or set its spec.suspend first; "+
		"if the operator is down, run: kubectl delete validatingadmissionpolicybinding -l %[2]s=%[1]s",
		a.Name, apply.AddonLabel)
	allowed := fmt.Sprintf(allowEdit, celList(except)) + " ||\n" + onlyRestarts
	validation := admission.Validation().WithExpression(allowed).
		WithReason(metav1.StatusReasonForbidden).WithMessage(message)
	return admission.ValidatingAdmissionPolicySpec().WithMatchConstraints(match).WithValidations(validation)
}

// celList formats strings as a CEL list, of which JSON's is one.
func celList(items []string) string {
	text, _ := json.Marshal(items)
	return string(text)
}

func (r *reconciler) applyPolicy(ctx context.Context, a *Addon, name string, spec *policySpec) error {
	labels := map[string]string{apply.AddonLabel: a.Name}
	owner := applymeta.OwnerReference().WithAPIVersion(groupVersion.String()).WithKind("Addon").
		WithName(a.Name).WithUID(a.UID)
	policy := admission.ValidatingAdmissionPolicy(name).WithLabels(labels).WithOwnerReferences(owner).WithSpec(spec)
	deny := admission.ValidatingAdmissionPolicyBindingSpec().WithPolicyName(name).
		WithValidationActions(admissionv1.Deny)
	binding := admission.ValidatingAdmissionPolicyBinding(name).WithLabels(labels).WithOwnerReferences(owner).
		WithSpec(deny)
	opts := []client.ApplyOption{client.FieldOwner("bundle-operator"), client.ForceOwnership}
	err := r.client.Apply(ctx, policy, opts...)
	if err == nil {
		err = r.client.Apply(ctx, binding, opts...)
	}
	if err != nil {
		return fmt.Errorf("protect: %w", err)
	}
	return nil
}

func (r *reconciler) unprotect(ctx context.Context, a *Addon, s *state) error {
	if s.unprotected {
		return nil
	}
	objects, scale := policyNames(a)
	for _, kind := range []schema.GroupVersionKind{bindingKind, policyKind} {
		for _, name := range []string{objects, scale} {
			u := &unstructured.Unstructured{}
			u.SetGroupVersionKind(kind)
			u.SetName(name)
			if err := r.client.Delete(ctx, u); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
				return fmt.Errorf("remove the protection: %w", err)
			}
		}
	}
	s.unprotected = true
	return nil
}
