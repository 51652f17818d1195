package diff

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

const podTemplate = "template: {metadata: {labels: {a: b, c: d}}, spec: {containers: [{name: c, image: a.example/a}]}}"

// edits are each an object with <old|new> in it, and the field that the edit
// breaks, if any.
var edits = []struct{ kind, body, field string }{
	{"apps/v1 Deployment", "spec: {selector: {matchLabels: {<a: b|c: d>}}, " + podTemplate + "}", "spec.selector"},
	{"apps/v1 Deployment", "spec: {replicas: <1|2>, selector: {matchLabels: {a: b}<|, matchExpressions: []>}, " + podTemplate + "}", ""},
	{"apps/v1 DaemonSet", "spec: {selector: {matchLabels: {<a: b|c: d>}}, " + podTemplate + "}", "spec.selector"},
	{"apps/v1 ReplicaSet", "spec: {selector: {matchLabels: {<a: b|c: d>}}, " + podTemplate + "}", "spec.selector"},
	{"apps/v1 StatefulSet", "spec: {serviceName: <a|b>, selector: {matchLabels: {a: b}}, " + podTemplate + "}", "spec.serviceName"},
	{"apps/v1 StatefulSet", "spec: {<|podManagementPolicy: Parallel,> selector: {matchLabels: {a: b}}, " + podTemplate + "}", "spec.podManagementPolicy"},
	{"apps/v1 StatefulSet", "spec: {<|podManagementPolicy: OrderedReady,> selector: {matchLabels: {a: b}}, " + podTemplate + "}", ""},
	{"apps/v1 StatefulSet", "spec: {volumeClaimTemplates: [{metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: <1Gi|2Gi>}}}}], selector: {matchLabels: {a: b}}, " + podTemplate + "}", "spec.volumeClaimTemplates"},
	{"batch/v1 Job", "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: a.example/<a|b>}]}}}", "spec.template"},
	{"batch/v1 Job", "spec: {completions: <1|2>, template: {spec: {restartPolicy: Never, containers: [{name: c, image: a.example/a}]}}}", "spec.completions"},
	{"batch/v1 Job", "spec: {parallelism: <1|2>, template: {spec: {restartPolicy: Never, containers: [{name: c, image: a.example/a}]}}}", ""},
	{"v1 Service", "spec: {<|clusterIP: None,> ports: [{port: 80}]}", "spec.clusterIP"},
	{"v1 Service", "spec: {<clusterIP: None,|> ports: [{port: 80}]}", ""},
	{"v1 ConfigMap", "immutable: true, data: {a: <b|c>}", "data"},
	{"v1 ConfigMap", "<|immutable: true,> data: {a: <b|c>}", ""},
	{"v1 Secret", "type: <Opaque|example.org/other>", "type"},
	{"v1 Secret", "<|type: Opaque>", ""},
	{"v1 PersistentVolumeClaim", "spec: {accessModes: [<ReadWriteOnce|ReadWriteMany>], resources: {requests: {storage: 1Gi}}}", "spec.accessModes"},
	{"v1 PersistentVolumeClaim", "spec: {storageClassName: <a|b>, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}", "spec.storageClassName"},
	{"v1 ResourceQuota", "spec: {scopes: [<Terminating|NotTerminating>]}", "spec.scopes"},
	{"discovery.k8s.io/v1 EndpointSlice", "addressType: <IPv4|IPv6>, endpoints: []", "addressType"},
	{"networking.k8s.io/v1 IngressClass", "spec: {controller: example.org/<a|b>}", "spec.controller"},
	{"node.k8s.io/v1 RuntimeClass", "handler: <a|b>", "handler"},
	{"rbac.authorization.k8s.io/v1 ClusterRoleBinding", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: <a|b>}", "roleRef.name"},
	{"rbac.authorization.k8s.io/v1 RoleBinding", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: <Role|ClusterRole>, name: a}", "roleRef.kind"},
	{"scheduling.k8s.io/v1 PriorityClass", "value: <1|2>", "value"},
	{"storage.k8s.io/v1 CSIDriver", "spec: {<|attachRequired: false>}", "spec.attachRequired"},
	{"storage.k8s.io/v1 CSIDriver", "spec: {podInfoOnMount: false<|, volumeLifecycleModes: [Persistent]>}", ""},
	{"storage.k8s.io/v1 StorageClass", "provisioner: a<|, volumeBindingMode: WaitForFirstConsumer>", "volumeBindingMode"},
	{"storage.k8s.io/v1 StorageClass", "provisioner: a, parameters: {a: <b|c>}", "parameters"},
	{"storage.k8s.io/v1 StorageClass", "provisioner: a<|, allowVolumeExpansion: true>", ""},
}

// editedManifests returns every edit's object before and after, each with its number in its name.
func editedManifests() (old, next string) {
	for i, e := range edits {
		apiVersion, kind, _ := strings.Cut(e.kind, " ")
		object := fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: edit-%02d}, %s}\n", apiVersion, kind, i, e.body)
		old, next = old+choices.ReplaceAllString(object, "$1"), next+choices.ReplaceAllString(object, "$2")
	}
	return old, next
}

var choices = regexp.MustCompile(`<(.*?)\|(.*?)>`)

func TestImmutableFields(t *testing.T) {
	old, next := editedManifests()
	got, want := map[string]string{}, map[string]string{}
	for _, r := range compareYAML(t, old, next).Immutable {
		got[r.Object] += r.Field
	}
	for i, e := range edits {
		if e.field != "" {
			want[fmt.Sprintf(`%s "edit-%02d"`, strings.Fields(e.kind)[1], i)] = e.field
		}
	}
	check(t, "refusals", got, want)
}

func TestARealAPIServerRefusesTheSameEdits(t *testing.T) {
	sh := testenv.NewShell(t, testenv.StartAPIServer(t, "1.34").Env())
	old, next := editedManifests()
	sh.Run("kubectl", "apply", "--server-side", "-f", sh.Write("old.yaml", old)).OK()
	result := sh.Run("kubectl", "apply", "--server-side", "-f", sh.Write("new.yaml", next))
	for i, e := range edits {
		if applied := strings.Contains(result.Stdout, fmt.Sprintf("/edit-%02d ", i)); applied != (e.field == "") {
			t.Errorf("%s with %s: applied = %v", e.kind, e.body, applied)
		}
	}
}

func TestABetaWorkloadHadItsTemplatesLabelsAsSelector(t *testing.T) {
	const old = "{apiVersion: extensions/v1beta1, kind: DaemonSet, metadata: {name: d}, spec: {" + podTemplate + "}}"
	for labels, want := range map[string]int{"a: b, c: d": 0, "a: b": 1} {
		next := "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: d}, spec: {selector: {matchLabels: {" + labels + "}}, " + podTemplate + "}}"
		check(t, labels, len(compareYAML(t, old, next).Immutable), want)
	}
}
