//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/node"
)

func TestPodsThatRun(t *testing.T) {
	t.Parallel()
	sideBySide(t, node.Start(t, node.Options{}), map[string]func(*liveSite){
		"crash": testCrashLoopIsRolledBack, "pull": testUnpullableImage, "later": testLaterFailure,
		"stateful": testStatefulSetHeldByAPod, "unprobed": testNoReadinessProbe, "pod": testFailedPod,
		"claim": testUnusedClaim, "refused": testPodsThatAreRefused,
		"hooks": testHooksOfAChart, "plain": testPlainConsumerOfAChart, "certificate": testGeneratedCertificateOfAChart,
	})
}

func testCrashLoopIsRolledBack(s *liveSite) {
	settings := func(name string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $}}`, name)
	}
	s.publish("1.0.0", webService, settings("old"), runs("Deployment", fixture("-reply=one")))
	s.install().OK()
	defer s.losesNoRequest(s.serves("one"))()
	pod := s.get("pods", "{.items[*].metadata.name}")

	s.publish("2.0.0", webService, settings("new"), runs("Deployment", fixture("-crash=no database")))
	s.install("--rollback-on-failure").Fails(1, `pod "web-`, `container "app" keeps crashing`, "exit status 1",
		"no database", "rolled back to 1.0.0")
	s.Ctl("status", s.name).Prints("1.0.0", "2.0.0 was rolled back")
	if !strings.Contains(s.get("pods", "{.items[*].metadata.name}"), pod) ||
		s.get("configmap/old", "{.kind}") == "" || s.get("configmap/new", "{.kind}") != "" {
		s.Error("want the first pod and the first ConfigMap, and not the second ConfigMap")
	}

	generation := s.get("deployment/web", "{.metadata.generation}")
	s.install("--rollback-on-failure").Fails(1, "2.0.0", "no database", "not tried again")
	if s.get("deployment/web", "{.metadata.generation}") != generation {
		s.Error("the failed version was tried again")
	}
	s.publish("2.0.1", webService, runs("Deployment", fixture("-reply=two")))
	s.install("--rollback-on-failure").OK()
	s.serves("two")
	if left := s.kubectl("get", "secrets", "-n", "kube-system", "-o", "name"); strings.Contains(left, s.name) {
		s.Errorf("the snapshot is left: %s", left)
	}
}

func testUnpullableImage(s *liveSite) {
	s.publish("1.0.0", runs("DaemonSet", fixture("-reply=one")))
	s.install().OK()
	s.publish("2.0.0", runs("DaemonSet", "image: "+node.Registry+"/absent:2"))
	s.install().Fails(1, `container "app" cannot pull `+node.Registry+"/absent:2", "not found")
	s.ctl("status", s.name).Fails(1).Prints("Failed")
	s.Ctl("apply", s.name+"@1.0.0", "--wait", "--timeout=3m")
}

func testLaterFailure(s *liveSite) {
	const script = `[ -e /state/broken ] && echo the disk is corrupt && exit 3
until [ -e /state/broken ]; do sleep 1; done`
	container := fmt.Sprintf(`image: %q, command: [sh, -c, %q], readinessProbe: {exec: {command: ["true"]}},
		volumeMounts: [{name: state, mountPath: /state}]}], volumes: [{name: state, emptyDir: {}`, node.Busybox, script)
	s.publish("1.0.0", runs("Deployment", container))
	s.install().OK()
	s.Shell.Run("kubectl", "exec", "-n", s.name, "deployment/web", "--", "touch", "/state/broken")
	testenv.Eventually(s, "the crash", func() bool { return s.get("pods", "{..lastState.terminated}") != "" })
	s.ctl("status", s.name, "--wait", "--timeout=3m").Fails(1).Prints("Failed", "exit status 3", "the disk is corrupt")
}

func testStatefulSetHeldByAPod(s *liveSite) {
	s.publish("1.0.0", webService, runs("StatefulSet", fixture("-reply=one")))
	s.install().OK()
	s.publish("2.0.0", webService, runs("StatefulSet", fixture("-crash=bad schema")))
	s.install().Fails(1, `pod "web-0"`, "bad schema")
	s.ctl("status", s.name).Fails(1).Prints("Failed")
	s.Ctl("apply", s.name+"@1.0.0", "--wait", "--timeout=3m").Prints(`Pod "stateful/web-0"`)
	s.serves("one")
}

func testNoReadinessProbe(s *liveSite) {
	s.publish("1.0.0", runs("Deployment", fmt.Sprintf("image: %q, args: [-crash=late, -after=2s]", node.Fixture)))
	s.install().Fails(1, "keeps crashing", "late")
	s.publish("2.0.0", runs("Deployment", "image: "+node.Fixture))
	s.install().OK()
}

func testFailedPod(s *liveSite) {
	s.publish("1.0.0", `{apiVersion: v1, kind: ServiceAccount, metadata: {name: once, namespace: $}}`,
		fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: once, namespace: $}, spec: {restartPolicy: Never,
		serviceAccountName: once, containers: [{name: app, image: %q, args: [-crash=no luck]}]}}`, node.Fixture))
	s.Ctl("apply", s.name)
	testenv.Eventually(s, "the pod to fail", func() bool { return s.get("pod/once", "{.status.phase}") == "Failed" })
	s.ctl("status", s.name).Fails(1).Prints("Failed", `container "app"`, "no luck")
}

func testUnusedClaim(s *liveSite) {
	claim := func(class string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s, namespace: $},
			spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce],
			resources: {requests: {storage: 1Gi}}}}`, class)
	}
	const class = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late},
		provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`
	s.publish("1.0.0", class, claim("late"))
	s.install().OK()
	s.publish("2.0.0", class, claim("late"), claim("absent"))
	s.Ctl("apply", s.name)
	s.ctl("status", s.name).Fails(1).Prints("Progressing", "claim/absent")
}

func testPodsThatAreRefused(s *liveSite) {
	s.publish("1.0.0",
		runs("DaemonSet", "image: "+node.Fixture+"}], serviceAccountName: absent, tolerations: [{key: a"),
		runs("Deployment", "image: "+node.Fixture+", resources: {requests: {cpu: 1000}}"))
	s.Ctl("apply", s.name)
	testenv.Eventually(s, "both causes", func() bool {
		status := s.ctl("status", s.name).Stdout
		return strings.Contains(status, `serviceaccount "absent" not found`) &&
			strings.Contains(status, "Insufficient cpu")
	})
}
