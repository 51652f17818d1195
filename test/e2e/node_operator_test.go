//go:build linux

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/node"
)

// TestAnAirGappedCluster starts from a node with no pod network. All that it
// gets comes from one bundle-server over a mirror.
func TestAnAirGappedCluster(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{NoPodNetwork: true})
	g := &airGap{liveSite: newLiveSite(t, n, "shop"), registry: n.Forward(t, node.Registry)}
	g.bootstrap()
	g.declare("network", "")
	g.declare("bundle-operator", "adopt: true, protect: true")
	g.declare("shop", "rollbackOnFailure: true")
	g.await("network", "1.0.0 Synced Healthy")
	g.await("bundle-operator", "1.0.0 Synced Healthy")
	g.await("shop", "1.0.0 Synced Healthy")
	defer g.losesNoRequest(g.serves("one"))()

	first := g.operatorPods()
	g.release(g.shop("2.0.0", "-reply=two"), g.operator("2.0.0", upstream+"/bundle-operator:2"))
	g.await("shop", "2.0.0 Synced Healthy")
	g.serves("two")
	g.await("bundle-operator", "2.0.0 Synced Healthy")
	testenv.Eventually(t, "the first operator to go", func() bool { return !strings.Contains(g.operatorPods(), first) })
	second := g.operatorPods()

	g.release(g.shop("3.0.0", "-crash=out of stock"))
	g.Ctl("push", g.operator("3.0.0", upstream+"/bundle-operator:absent"), g.catalog, "--channel", "stable")
	g.ctl("mirror", g.catalog, "mirror").Fails(1, "bundle-operator:absent")
	if status := g.await("shop", "2.0.0 RolledBack Healthy"); !strings.Contains(status.Errors[0], "out of stock") {
		t.Errorf("got the errors %q", status.Errors)
	}
	g.await("bundle-operator", "3.0.0 Synced Failed")
	if !strings.Contains(g.operatorPods(), second) {
		t.Fatal("the operator that works is gone")
	}
	_, metrics := testenv.Get(t, "http://"+n.Forward(t, node.IP+":9780")+"/metrics")
	if !strings.Contains(metrics, `failed_version="3.0.0",health="Healthy"`) {
		t.Errorf("no metric tells of the rollback: %s", metrics)
	}
	g.Ctl("channel", "yank", "stable", "bundle-operator@3.0.0", "--reason", "no image")
	g.ctl("mirror", g.catalog, "mirror") // which may still miss that image
	g.await("bundle-operator", "2.0.0 Synced Healthy")
}

// upstream is the registry that the bundles name, and that the node cannot reach.
const upstream = "images.invalid"

type airGap struct {
	*liveSite
	// registry stands for upstream, and server is bundle-server's address on the node.
	registry, server string
}

func (g *airGap) bootstrap() {
	image := node.ProgramImage(g, testenv.Program(g, "bundle-operator"))
	g.node.Push(g, node.Registry+"/bundle-operator:1", image)
	g.node.Push(g, node.Registry+"/bundle-operator:2", image)
	network := g.source("network", "1.0.0", ownNamespace, fmt.Sprintf(
		`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: bridge, namespace: $}, spec: {
		selector: {matchLabels: {app: bridge}}, template: {metadata: {labels: {app: bridge}}, spec: {
		hostNetwork: true, tolerations: [{operator: Exists}], volumes: [{name: cni, hostPath: {path: %s}}],
		containers: [{name: install, image: %q, command: [sh, -c, %q], volumeMounts: [{name: cni, mountPath: /cni}],
		readinessProbe: {exec: {command: [ls, /cni/bridge.conflist]}, periodSeconds: 1, timeoutSeconds: 10}}]}}}}`,
		node.CNIDir, upstream+"/busybox:1", "echo '"+node.BridgeConfig+"' >/cni/bridge.conflist; sleep 9999"))
	g.release(network, g.operator("1.0.0", upstream+"/bundle-operator:1"), g.shop("1.0.0", "-reply=one"))

	url, _ := g.Serve(g.Path("mirror"), "--refresh=200ms")
	g.server = g.node.Expose(g, 5001, strings.TrimPrefix(url, "http://"))
	g.node.AllowRegistry(g, g.server)
	g.kubectlApply(g.Ctl("render", "bundle-operator", "--catalog", url, "--kubernetes", "1.34",
		"--image-registry", g.server+"/images").Stdout)
	g.kubectl("wait", "--for=condition=Established", "crd/addons.bundlectl.dev")
}

func (g *airGap) release(sources ...string) {
	g.Helper()
	g.Ctl(append(append([]string{"push", "--channel", "stable"}, sources...), g.catalog)...)
	g.Ctl("mirror", g.catalog, "mirror", "--images", "--image-source", upstream+"="+g.registry)
}

func (g *airGap) shop(version, args string) string {
	container := strings.Replace(fixture(args), node.Registry, upstream, 1)
	return g.source("shop", version, ownNamespace, webService, runs("Deployment", container))
}

func (g *airGap) operator(version, image string) string {
	text := testenv.ReadFile(g, testenv.Root("deploy", "bundle-operator", "operator.yaml"))
	dir := g.Addon("bundle-operator", version)
	testenv.WriteFile(g, dir+"/objects.yaml", operatorImage.ReplaceAllString(text, "image: "+image))
	return dir
}

var operatorImage = regexp.MustCompile(`image: bundle-operator:\S+`)

func (g *airGap) operatorPods() string {
	return g.kubectl("get", "pods", "-n", "bundlectl-system", "-o", "name")
}

func (g *airGap) declare(name, fields string) {
	g.Helper()
	g.apply(fmt.Sprintf(`---
{apiVersion: bundlectl.dev/v1, kind: Addon, metadata: {name: %s},
  spec: {catalog: "http://%[2]s", imageRegistry: "%[2]s/images", interval: 2s, %s}}`, name, g.server, fields))
}
