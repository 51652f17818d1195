package apply

import (
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bundlectl.dev/internal/addon"
)

const (
	generated = `{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: $}}`
	keepIt    = `{"metadata": {"annotations": {"bundlectl.dev/keep": "true"}}}`
)

func (f *fixture) withSecret(chosen *addon.Addon) *addon.Addon {
	chosen.Secrets = []addon.Secret{{Name: "key", Namespace: f.name, Random: []addon.Random{{Key: "key"}}}}
	return chosen
}

func (f *fixture) asOperator() Options {
	return Options{Owner: &metav1.OwnerReference{APIVersion: "bundlectl.dev/v1", Kind: "Addon", Name: f.name, UID: "1"}}
}

// outlives requires that the garbage collector has no reason to delete these objects.
func (f *fixture) outlives(documents ...string) {
	f.Helper()
	for _, document := range documents {
		if live := f.live(document); len(live.GetOwnerReferences()) > 0 {
			f.Errorf("%s would go with the Addon", refOf(live))
		}
	}
}

func testKeptObjectsLoseTheirOwner(f *fixture) {
	operator := f.asOperator()
	staying := []string{namespace, configMap("wanted"), configMap("last"), configMap("unlabelled"), job("v1")}
	f.apply(operator, f.withSecret(f.addon("$", "1.0.0", append(staying, configMap("dropped"))...)))
	marked := []string{configMap("wanted"), configMap("dropped"), job(""), generated}
	for _, document := range marked {
		f.patch(document, "kubectl-annotate", keepIt)
	}
	v2 := f.withSecret(f.addon("$", "1.0.0", staying...))
	f.apply(operator, v2)
	f.outlives(marked...)
	f.did(f.apply(operator, v2))

	// No apply comes between these and the end, as when the Addon is suspended.
	f.patch(configMap("last"), "kubectl-annotate", keepIt)
	f.patch(configMap("unlabelled"), "kubectl-label", `{"metadata": {"labels": null}}`)
	f.remove(operator, "$")
	f.outlives(configMap("last"), configMap("unlabelled"))
}

func testKeptObjectsKeepWhatHoldsThem(f *fixture) {
	everything := Options{Allow: Allow{CRDs: true, Namespaces: true, Volumes: true}}
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, crd, widget), f.addon("$-other", "1.0.0", namespace))
	f.patch(widget, "kubectl-annotate", keepIt)
	for range 2 {
		f.did(f.remove(everything, "$"), "kept Widget one", "kept CustomResourceDefinition widgets.$.example.org",
			"kept Namespace $")
	}
	f.did(f.remove(everything, "$-other"), "kept Namespace $")

	f.patch(widget, "kubectl-annotate", `{"metadata": {"annotations": null}}`)
	f.did(f.remove(everything, "$"), "deleted Widget one", "deleted CustomResourceDefinition widgets.$.example.org",
		"deleted Namespace $")
}

func testSecretOutlastsDroppedVolume(f *fixture) {
	f.apply(f.asOperator(), f.withSecret(f.addon("$", "1.0.0", namespace, claim)))
	f.apply(f.asOperator(), f.withSecret(f.addon("$", "2.0.0", namespace)))
	f.outlives(generated)
	f.did(f.remove(f.asOperator(), "$"), "kept Namespace $", "kept PersistentVolumeClaim disk", "kept Secret key")
}

func testStatefulSetThatOwnsItsClaims(f *fixture) {
	const set = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: $}, spec: {serviceName: old,
		persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
		volumeClaimTemplates: [{metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce],
			resources: {requests: {storage: 1Gi}}}}],
		selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db,
			image: registry.invalid/db}]}}}}`
	opts := f.asOperator()
	f.apply(opts, f.addon("$", "1.0.0", namespace, set))
	f.outlives(set)
	opts.Recreate = true
	_, err := f.try(opts, f.addon("$", "2.0.0", namespace, strings.Replace(set, "old", "new", 1)))
	f.says(err, "are forbidden")
	f.did(f.remove(opts, "$"), "kept Namespace $", "kept StatefulSet db")
	f.did(f.remove(Options{Allow: Allow{Volumes: true}}, "$"), "kept Namespace $", "deleted StatefulSet db")
}

// testKeptObjectsNeedNoRights acts as an account whose rights are for the new version alone.
func testKeptObjectsNeedNoRights(f *fixture) {
	account := f.intercept(func(r *http.Request, _ bool, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/disk") {
			return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader("forbidden"))}, nil
		}
		return next.RoundTrip(r)
	})
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, claim))
	v2 := f.addon("$", "2.0.0", namespace)
	for range 2 { // nobody has yet decided that it stays
		_, err := account.try(Options{}, v2)
		f.says(err, "forbidden")
	}
	f.apply(Options{}, v2)
	account.apply(Options{}, f.addon("$", "3.0.0", namespace))
	account.remove(Options{}, "$")
	f.did(f.remove(Options{Allow: Allow{Volumes: true}}, "$"), "kept Namespace $", "deleted PersistentVolumeClaim disk")
}
