//go:build linux

package e2e

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/node"
)

// liveSite is a site whose pods run. It has one add-on, in a namespace of the
// same name, which stands for $ in its manifests.
type liveSite struct {
	*site
	node *node.Node
	name string
}

func newLiveSite(t *testing.T, n *node.Node, name string) *liveSite {
	return &liveSite{newSite(t, &testenv.APIServer{Kubeconfig: n.Kubeconfig}), n, name}
}

// sideBySide runs cases at once, however few the cores are, since they mostly wait.
func sideBySide(t *testing.T, n *node.Node, cases map[string]func(*liveSite)) {
	var running sync.WaitGroup
	for name, test := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(newLiveSite(t, n, name)) }) })
	}
	running.Wait()
}

const ownNamespace = `{apiVersion: v1, kind: Namespace, metadata: {name: $}}`

// source writes a version of an add-on, and returns its folder.
func (s *liveSite) source(name, version string, objects ...string) string {
	dir := s.Addon(name, version)
	text := "---\n" + strings.Join(objects, "\n---\n")
	testenv.WriteFile(s.T, dir+"/objects.yaml", strings.NewReplacer("$", name, "\t", " ").Replace(text))
	return dir
}

func (s *liveSite) publish(version string, objects ...string) {
	s.Helper()
	s.Ctl("push", s.source(s.name, version, append(objects, ownNamespace)...), s.catalog, "--channel", "stable")
}

// install applies the add-on, and waits for it.
func (s *liveSite) install(args ...string) testenv.Result {
	s.Helper()
	return s.ctl(append([]string{"apply", s.name, "--wait", "--timeout=3m"}, args...)...)
}

func (s *liveSite) get(object, path string) string {
	s.Helper()
	return s.kubectl("get", "-n", s.name, object, "--ignore-not-found", "-o", "jsonpath="+path)
}

// runs returns a workload called web, whose one container has these fields.
func runs(kind, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: web, namespace: $}, spec: {
		selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
		spec: {terminationGracePeriodSeconds: 10, containers: [{name: app, %s}]}}}}`, kind, container)
}

const webService = `{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $},
	spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}`

// fixture returns a container that is ready while it serves, and outlasts its removal from a Service.
func fixture(args string) string {
	return fmt.Sprintf(`image: %q, args: [-drain=5s, %s],
		readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10}`, node.Fixture, args)
}

func (s *liveSite) ask(address string) (string, error) {
	resp, err := s.node.Client().Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// serves waits until the Service web gives this reply, and returns its address.
func (s *liveSite) serves(want string) string {
	s.Helper()
	address := s.get("service/web", "{.spec.clusterIP}")
	testenv.Eventually(s, "the reply "+want, func() bool {
		reply, _ := s.ask(address)
		return reply == want
	})
	return address
}

// losesNoRequest polls an address until the returned function is called.
func (s *liveSite) losesNoRequest(address string) (stop func()) {
	done := make(chan struct{})
	var client sync.WaitGroup
	client.Go(func() {
		for sent := 1; ; sent++ {
			if _, err := s.ask(address); err != nil {
				s.Errorf("request %d was lost: %v", sent, err)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		client.Wait()
	})
	s.Cleanup(stop)
	return stop
}
