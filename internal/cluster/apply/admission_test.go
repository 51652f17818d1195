package apply

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/testenv"
)

func testOwnPolicy(f *fixture) {
	const binding = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
		metadata: {name: $},
		spec: {policyName: $, validationActions: [Deny],
			matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $}}}}}`
	policy := func(denied string) string {
		return fmt.Sprintf(
			`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $},
			spec: {validations: [{expression: "object.data.a != '%s'"}], matchConstraints: {resourceRules: [
				{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]}}}`,
			denied,
		)
	}
	denies := func(value string) {
		f.Helper()
		testenv.Eventually(f, "the policy to deny "+value, func() bool {
			edited := f.live(settings(""))
			edited.Object["data"] = map[string]any{"a": value}
			return f.client.Update(f.Context(), edited, client.DryRunAll) != nil
		})
	}
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, settings("a: one"), policy("two"), binding))
	denies("two")
	v2 := f.addon("$", "2.0.0", namespace, settings("a: two"), policy("one"), binding)
	f.apply(Options{DryRun: true}, v2)
	f.apply(Options{}, v2)
	denies("one") // so the exemption has ended
	f.shows(binding, "/spec/matchResources/objectSelector", "map[]")
	f.shows(binding, "/metadata/annotations", "<nil>")
	f.did(f.apply(Options{}, v2))

	// A run that is killed leaves its exemption, and the next ends it.
	_, err := f.intercept(func(r *http.Request, write bool, next http.RoundTripper) (*http.Response, error) {
		if write && f.field(settings(""), "data", "a") == "one" {
			return nil, errors.New("killed")
		}
		return next.RoundTrip(r)
	}).try(Options{}, f.addon("$", "3.0.0", namespace, settings("a: one"), policy("one"), binding))
	f.says(err, "killed")
	f.shows(binding, "/spec/matchResources/objectSelector/matchExpressions/0/values", "[$]")
	f.apply(Options{}, v2)
	denies("one")
	f.shows(binding, "/metadata/annotations", "<nil>")

	_, err = f.try(Options{}, f.addon("$-other", "1.0.0", secretWith("a", "data: {}"),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: $}, data: {a: one}}`))
	f.says(err, "denied request") // it is not that add-on's policy

	f.did(f.apply(Options{}, f.addon("$", "0.1.0", namespace, settings("a: one"))), "configured ConfigMap settings",
		"deleted ValidatingAdmissionPolicy $", "deleted ValidatingAdmissionPolicyBinding $")
}

func testPruneWaitsForHealth(f *fixture) {
	web := deployment("a", "")
	agent := func(name string) string { return reader(name, "ports: [{containerPort: 1, hostPort: 1}]", "") }
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, configMap("old"), reader("old", "", ""), agent("agent")))
	v2 := f.addon("$", "2.0.0", namespace, web)
	report, err := f.try(Options{Wait: true, Timeout: 100 * time.Millisecond}, v2)
	f.says(err, "not healthy")
	// What holds a host port goes at once, or its successor could never start.
	f.did(report, "created Deployment web", "deleted Deployment agent", "kept ConfigMap old", "kept Deployment old")
	f.did(f.apply(Options{Wait: true, Progress: func(string) { f.makeReady(web) }}, v2),
		"deleted ConfigMap old", "deleted Deployment old")
}
