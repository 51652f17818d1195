//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/node"
)

// journal is a server that hooks report to. It answers each with the word that
// was set for it, which is "ok" unless given, and "wait" for none yet.
type journal struct {
	address string
	mu      sync.Mutex
	entries []string
	answers map[string]string
}

func (s *liveSite) startJournal(port int) *journal {
	j := &journal{answers: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		j.mu.Lock()
		j.entries = append(j.entries, name)
		j.mu.Unlock()
		for j.answer(name) == "wait" && r.Context().Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
		_, _ = io.WriteString(w, j.answer(name))
	}))
	s.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	j.address = s.node.Expose(s, port, server.Listener.Addr().String())
	return j
}

func (j *journal) answer(name string) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return cmp.Or(j.answers[name], "ok")
}

func (j *journal) set(name, answer string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.answers[name] = answer
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.entries, " ")
}

// job returns a hook that reports as NAME-VERSION, and fails unless the answer is ok.
func (j *journal) job(name, events string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %s, annotations: {helm.sh/hook: %q}}
spec: {backoffLimit: 0, ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never,
  containers: [{name: run, image: %q, args: ["-call=http://%s/%[1]s-{{ .Chart.Version }}"]}]}}}
`, name, events, node.Fixture, j.address)
}

func (j *journal) pod(name, events string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s, annotations: {helm.sh/hook: %q}}
spec: {restartPolicy: Never, containers: [{name: run, image: %q, args: ["-call=http://%s/%[1]s-{{ .Chart.Version }}"]}]}
`, name, events, node.Fixture, j.address)
}

// chart publishes a chart that serves its version, and has these further templates.
func (s *liveSite) chart(version string, templates ...string) {
	s.Helper()
	dir := filepath.Join(s.TempDir(), s.name)
	testenv.WriteFile(s, dir+"/Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", s.name, version))
	if !slices.ContainsFunc(templates, func(text string) bool { return strings.Contains(text, "kind: Deployment") }) {
		templates = append(templates, webService, runs("Deployment", fixture("-reply="+version)))
	}
	for i, text := range templates {
		text = strings.NewReplacer("namespace: $", "namespace: "+s.name, "\t", " ").Replace(text)
		testenv.WriteFile(s, fmt.Sprintf("%s/templates/%d.yaml", dir, i), "# "+version+"\n"+text)
	}
	s.Ctl("push", dir, s.catalog, "--channel", "stable", "--namespace", s.name, "--create-namespace", "--kubernetes",
		"1.34")
}

func testHooksOfAChart(s *liveSite) {
	j := s.startJournal(7001)
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		s.chart(version, j.job("seed", "pre-install"), j.job("migrate", "pre-upgrade"), j.pod("smoke", "post-install"),
			j.job("undo", "pre-rollback"), j.job("bye", "pre-delete"))
	}
	apply := func(version string) []string { return []string{"apply", s.name + "@" + version, "--wait"} }
	s.Ctl(apply("1.0.0")...)
	s.Ctl(apply("1.0.0")...).Prints("unchanged")
	stop := s.losesNoRequest(s.serves("1.0.0"))
	stillRuns := func(version string) {
		s.Helper()
		if args := s.get("deployment/web", "{.spec.template.spec.containers[0].args}"); !strings.Contains(args,
			version) {
			s.Fatalf("the Deployment has %s before the migration has succeeded", args)
		}
	}

	j.set("migrate-2.0.0", "wait")
	killed := s.Command("bundlectl", apply("2.0.0")...)
	s.must(killed.Start())
	testenv.Eventually(s, "the migration to start",
		func() bool { return strings.Contains(j.String(), "migrate-2.0.0") })
	s.must(killed.Process.Kill())
	_ = killed.Wait()
	s.ctl(append(apply("2.0.0"), "--timeout=1s")...).Fails(1, `pre-upgrade hook Job "hooks/migrate" has not finished`)
	stillRuns("1.0.0")
	j.set("migrate-2.0.0", "ok")
	s.Ctl(apply("2.0.0")...)
	s.serves("2.0.0")

	j.set("migrate-3.0.0", "the table is locked")
	s.ctl(apply("3.0.0")...).Fails(1, `pre-upgrade hook Job "hooks/migrate" failed`, "the table is locked")
	stillRuns("2.0.0")
	s.Ctl(apply("1.0.0")...)
	s.serves("1.0.0")
	stop()

	s.Ctl("delete", s.name, "--kubeconfig", s.node.Kubeconfig)
	if want := "seed-1.0.0 smoke-1.0.0 migrate-2.0.0 migrate-3.0.0 undo-1.0.0 bye-1.0.0"; j.String() != want {
		s.Errorf("got the hooks %s, want %s", j, want)
	}
}

func testPlainConsumerOfAChart(s *liveSite) {
	j := s.startJournal(7002)
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		s.chart(version,
			strings.Replace(j.job("migrate", "pre-install,pre-upgrade"), "ttlSecondsAfterFinished: 0, ", "", 1))
	}
	url, _ := s.Serve(s.catalog)
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		for range 2 {
			s.kubectl("apply", "-f", url+"/channels/stable/1.34/"+s.name+".yaml?version="+version)
		}
		s.serves(version)
		testenv.Eventually(s, "the hook", func() bool { return strings.HasSuffix(j.String(), version) })
	}
	if want := "migrate-1.0.0 migrate-2.0.0 migrate-3.0.0"; j.String() != want {
		s.Errorf("got the hooks %s, want %s", j, want)
	}
}

func testGeneratedCertificateOfAChart(s *liveSite) {
	const secretAndWebhook = `{{ $ca := genCA "ca" 365 }}
{{ $cert := genSignedCert "web" nil (list (printf "web.%s.svc" .Release.Namespace)) 365 $ca }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {tls.crt: {{ b64enc $cert.Cert }}, tls.key: {{ b64enc $cert.Key }} }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: certificate}
webhooks:
- name: check.certificate.example
  sideEffects: None
  admissionReviewVersions: [v1]
  objectSelector: {matchLabels: {checked: certificate}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  clientConfig: {caBundle: {{ b64enc $ca.Cert }}, service: {name: web, namespace: $, port: 80}}
`
	mount := `, volumeMounts: [{name: tls, mountPath: /tls}]}], volumes: [{name: tls, secret: {secretName: tls}`
	s.chart("1.0.0", secretAndWebhook, strings.Replace(webService, "8080", "8443", 1),
		runs("Deployment", fixture("-tls=/tls, -deny=forbidden")+mount))
	s.install().OK()
	create := func(name string) testenv.Result {
		return s.Shell.Run("kubectl", "create", "-f", s.Write(name+".yaml",
			"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "+name+", labels: {checked: certificate}}"))
	}
	testenv.Eventually(s, "the webhook to admit", func() bool { return create("allowed").Code == 0 })
	create("forbidden").Fails(1, "denied by the fixture")
}
