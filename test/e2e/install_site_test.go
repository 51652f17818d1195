package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/manifest"
)

// site is an administrator with a cluster and a catalog of their own.
type site struct {
	*testing.T
	*testenv.Shell
	server  *testenv.APIServer
	config  *rest.Config
	client  client.Client
	catalog string
}

func newSite(t *testing.T, server *testenv.APIServer) *site {
	s := &site{T: t, Shell: testenv.NewShell(t, server.Env()), server: server}
	s.catalog = s.Path("catalog")
	s.Env = append(s.Env, "BUNDLECTL_CATALOG="+s.catalog)
	var err error
	s.config, err = cluster.Config(cluster.Options{Kubeconfig: server.Kubeconfig})
	s.must(err)
	s.config.WarningHandler = rest.NoWarnings{}
	log.SetLogger(logr.Discard())
	s.client, err = client.New(s.config, client.Options{})
	s.must(err)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) ctl(args ...string) testenv.Result {
	s.Helper()
	return s.Shell.Run("bundlectl", args...)
}

func (s *site) kubectl(args ...string) string {
	s.Helper()
	return s.Shell.Run("kubectl", args...).OK().Stdout
}

func (s *site) kubectlApply(manifest string) {
	s.Helper()
	s.kubectl("apply", "-f", s.Write("applied.yaml", manifest))
}

// changes runs bundlectl, and returns what it did as lines of "action Kind name".
func (s *site) changes(args ...string) (lines []string) {
	s.Helper()
	var report apply.Report
	s.Ctl(append(args, "-o", "json")...).JSON(&report)
	for _, result := range report.Addons {
		for _, c := range result.Changes {
			lines = append(lines, fmt.Sprintf("%s %s %s", c.Action, c.Kind, c.Name))
		}
	}
	return lines
}

// webAddon writes an add-on with a Namespace, a Deployment and these ConfigMaps.
func (s *site) webAddon(name, version string, configMaps []string, extra ...string) string {
	s.Helper()
	objects := fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: %[1]s}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "registry.invalid/web:%[2]s"}]}}}}
`, name, version)
	for _, configMap := range configMaps {
		objects += fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}, data: {a: b}}\n", configMap, name)
	}
	dir := s.Addon(name, version, extra...)
	testenv.WriteFile(s.T, dir+"/objects.yaml", "---\n"+objects)
	return dir
}

// behind returns a kubeconfig for a proxy that passes on, with config's
// credentials, every request that intercept does not take.
func (s *site) behind(config *rest.Config, intercept func(http.ResponseWriter, *http.Request) bool) string {
	target, err := url.Parse(s.server.URL)
	s.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(config)
	s.must(err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	s.Cleanup(front.Close)
	return s.Write("proxied", fmt.Sprintf("current-context: c\nclusters: [{name: c, cluster: {server: %q}}]\ncontexts: [{name: c, context: {cluster: c}}]\n", front.URL))
}

func (s *site) parse(text string) []manifest.Object {
	s.Helper()
	objects, err := manifest.Parse("output", []byte(text))
	s.must(err)
	return objects
}

// apply is `kubectl apply --server-side` without the cost of starting kubectl.
func (s *site) apply(text string) {
	s.Helper()
	for _, o := range s.parse(text) {
		u := &unstructured.Unstructured{Object: o.Content}
		s.must(s.client.Apply(s.Context(), client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("kubectl")))
	}
}

func named(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": namespace, "name": name},
	}}
}

func webIn(namespace string) *unstructured.Unstructured {
	return named("apps/v1", "Deployment", namespace, "web")
}

func merge(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// exists reads an object into u, if the cluster has it.
func (s *site) exists(u *unstructured.Unstructured) bool {
	s.Helper()
	err := s.client.Get(s.Context(), client.ObjectKeyFromObject(u), u)
	s.must(client.IgnoreNotFound(err))
	return err == nil
}

func (s *site) token(namespace, name string) string {
	s.Helper()
	account, request := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, &authenticationv1.TokenRequest{}
	s.must(s.client.SubResource("token").Create(s.Context(), account, request))
	return request.Status.Token
}

func (s *site) makeReady(namespace string) {
	s.Helper()
	web := webIn(namespace)
	s.exists(web)
	s.must(s.client.Status().Patch(s.Context(), web, merge(`{"status": {"observedGeneration": %d,
		"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
		"conditions": [{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]}}`,
		web.GetGeneration())))
}
