package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/manifest"
)

// testInstallCorpus has an account with nothing but the output of `rbac` install
// each add-on that resolves, apply it again, and remove it.
func testInstallCorpus(s *site) {
	s.PushCorpus(s.catalog)
	var resolution channel.Resolution
	s.Ctl("resolve", "-o", "json").JSON(&resolution)
	if len(resolution.Addons) != 13 {
		s.Fatalf("%d add-ons resolve", len(resolution.Addons))
	}
	for _, pick := range resolution.Addons {
		args := []string{pick.Name}
		switch pick.String() {
		case "dashboard@3.0.0-alpha0": // the corpus has no cert-manager
			s.ctl("apply", "dashboard").Fails(1, "does not serve cert-manager.io/v1 Issuer")
			args = []string{"dashboard@<3.0.0-0"}
		case "kube-prometheus@0.18.0":
			args = append(args, "prometheus-operator")
		case "prometheus-operator@0.76.2":
			continue // with kube-prometheus
		}
		account := "--kubeconfig=" + s.accountFor(pick.Name, args...)
		applied := s.Ctl(slices.Concat([]string{"apply", account}, args)...)
		if strings.Contains(applied.String(), "the cluster dropped") {
			s.Errorf("%s sets nothing that is gated: %s", pick, applied.Stderr)
		}
		objects := s.parse(s.Ctl(append([]string{"render"}, args...)...).Stdout)
		before := s.resourceVersions(objects)
		if len(before) != len(objects) {
			s.Errorf("%s: the cluster has %d of its %d objects", pick, len(before), len(objects))
		}
		if again := s.changes(slices.Concat([]string{"apply", account}, args)...); again != nil || !maps.Equal(before, s.resourceVersions(objects)) {
			s.Errorf("%s: applying again did %q", pick, again)
		}
		for i := range args {
			args[i], _, _ = strings.Cut(args[i], "@")
		}
		s.Ctl(slices.Concat([]string{"delete", account}, args)...)
		for ref := range s.resourceVersions(objects) {
			if !ref.HoldsData() {
				s.Errorf("%s: %s is left", pick, ref)
			}
		}
	}
	for _, name := range []string{"flannel", "local-path-provisioner", "metrics-server"} {
		s.needsEveryRule(name)
	}
}

// resourceVersions returns those of the objects that exist.
func (s *site) resourceVersions(objects []manifest.Object) map[apply.Ref]string {
	s.Helper()
	versions := map[apply.Ref]string{}
	for _, o := range objects {
		u := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: o.APIVersion(), Kind: o.Kind()}}
		err := s.client.Get(s.Context(), client.ObjectKey{Namespace: cmp.Or(o.Namespace(), "default"), Name: o.Name()}, u)
		if apierrors.IsNotFound(err) {
			continue
		}
		s.must(err)
		if versions[apply.RefOf(o)] = u.GetResourceVersion(); o.IsCRD() || o.Kind() == "APIService" {
			versions[apply.RefOf(o)] = fmt.Sprint(u.GetGeneration(), u.GetLabels()) // the server writes their status when it likes
		}
	}
	return versions
}

// accountFor applies what `rbac` prints, and returns a kubeconfig for that account.
func (s *site) accountFor(name string, args ...string) string {
	s.Helper()
	output := s.Ctl(slices.Concat([]string{"rbac", "--service-account", "default/" + name}, args)...).Stdout
	s.Write(name+".rbac.yaml", output)
	s.apply(output)
	for _, role := range s.roles(name) {
		s.awaitRule(name, role, role.Rules[0], true)
	}
	return s.kubeconfigOf(name)
}

func (s *site) kubeconfigOf(account string) string {
	return s.server.KubeconfigFor(s, s.token("default", account))
}

// roles returns the Roles and the ClusterRole that accountFor made.
func (s *site) roles(name string) (roles []*rbacv1.Role) {
	for _, o := range s.parse(testenv.ReadFile(s, s.Path(name+".rbac.yaml"))) {
		if strings.HasSuffix(o.Kind(), "Role") {
			role := &rbacv1.Role{}
			s.must(runtime.DefaultUnstructuredConverter.FromUnstructured(o.Content, role))
			roles = append(roles, role)
		}
	}
	return roles
}

// awaitRule waits until the authorizer has heard of a change. That it then
// refuses shows too that no other rule covers this one.
func (s *site) awaitRule(account string, role *rbacv1.Role, rule rbacv1.PolicyRule, allowed bool) {
	s.Helper()
	spec := authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:default:" + account}
	if len(rule.NonResourceURLs) > 0 {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Path: rule.NonResourceURLs[0], Verb: rule.Verbs[0]}
	} else {
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: role.Namespace, Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0], Name: cmp.Or(rule.ResourceNames...),
		}
	}
	testenv.Eventually(s, fmt.Sprintf("%v to be allowed: %t", rule, allowed), func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: spec}
		s.must(s.client.Create(s.Context(), review))
		return review.Status.Allowed == allowed
	})
}

func (s *site) needsEveryRule(name string) {
	account := "--kubeconfig=" + s.kubeconfigOf(name)
	set := func(role *rbacv1.Role, rules []rbacv1.PolicyRule) {
		changed := role.DeepCopy()
		changed.Rules = rules
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(changed)
		s.must(err)
		s.must(s.client.Update(s.Context(), &unstructured.Unstructured{Object: content}))
	}
	for _, role := range s.roles(name) {
		for i, rule := range role.Rules {
			if slices.Equal(rule.Verbs, []string{"list"}) {
				continue // these keep an upgrade from harming pods, and an install does without
			}
			set(role, slices.Delete(slices.Clone(role.Rules), i, i+1))
			s.awaitRule(name, role, rule, false)
			result := s.ctl("apply", name, account)
			if result.Code == 0 {
				result = s.ctl("delete", name, account)
			}
			if result.Code != 1 || !strings.Contains(result.Stderr, "forbidden") {
				s.Errorf("%s does not need %v: %v", name, rule, result)
			}
			set(role, role.Rules)
			s.awaitRule(name, role, rule, true)
			s.Ctl("delete", name, account)
		}
	}
	s.Ctl("apply", name, account)
	s.Ctl("delete", name, account)
}
