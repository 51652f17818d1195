package kube

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestGatedFields(t *testing.T) {
	const spread = "topologySpreadConstraints: [{minDomains: 2}]"
	for _, tt := range []struct {
		podSpec string
		opts    Options
		want    string
		// dropped is the warning for Kubernetes 1.25.
		dropped string
	}{
		{"hostUsers: false", Options{}, ">=1.33", ""},
		{"hostUsers: true", Options{}, ">=1.25", "drops spec.template.spec.hostUsers from"},
		{"hostUsers: false", Options{OptionalFields: []string{"hostUsers"}}, ">=1.25", "hostUsers"},
		{"hostUsers: false", Options{OptionalFields: []string{"Users", "metadata.hostUsers"}}, ">=1.33", ""},
		{"hostUsers: false", Options{FeatureGates: []string{"UserNamespacesSupport"}}, ">=1.25", ""},
		{spread, Options{}, ">=1.24", "topologySpreadConstraints[0].minDomains"},
		{"initContainers: [{restartPolicy: Always}]", Options{OptionalFields: []string{"initContainers[].restartPolicy"}},
			">=1.28", "restartPolicy"},
		{"containers: [{readinessProbe: {grpc: {port: 1}}}]", Options{OptionalFields: []string{"grpc"}}, ">=1.24", ""},
		{`containers: [{env: [{name: "${prefix}_A"}]}]`, Options{}, "*", ""},
	} {
		c, err := tt.opts.Effective("", objectsOf(t, deploymentWith(tt.podSpec)))
		warnings := strings.Join(DroppedOn(c.Dropped, Minor(25)), "\n")
		if err != nil || c.Effective.String() != tt.want ||
			!strings.Contains(warnings, tt.dropped) || (warnings == "") != (tt.dropped == "") {
			t.Errorf("%s with %+v: got %v, %q, %v", tt.podSpec, tt.opts, c.Effective, warnings, err)
		}
	}
}

func TestABundleThatNeedsAGateEverywhereCanBeCertified(t *testing.T) {
	objects := objectsOf(t, deploymentWith("hostUsers: false"))
	c, err := Effective("1.31", objects)
	if offered := NeedsGate(c.Limits); err != nil || !c.Effective.IsEmpty() || !errors.Is(offered, ErrNeedsGate) ||
		!strings.Contains(offered.Error(), "UserNamespacesSupport") {
		t.Errorf("got %v and %v", err, offered)
	}
	gates, err := ParseFeatureGates([]string{"UserNamespacesSupport=true"})
	if err != nil {
		t.Fatal(err)
	}
	if c, err = (Options{FeatureGates: gates}).Effective("1.31", objects); err != nil || c.Effective.IsEmpty() {
		t.Errorf("got %v, %v", c.Effective, err)
	}
	for _, bad := range []string{"UserNamespacesSupport=false", "usernamespacessupport", ""} {
		if _, err := ParseFeatureGates([]string{bad}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestCheckSchema(t *testing.T) {
	for object, want := range map[string]string{
		deploymentWith("containers: [{name: a, env: [{name: A}, {name: A}]}]"):                          `env[1] repeats name "A" of item 0`,
		deploymentWith("containers: [{name: a, env: [{name: A, value: 1}]}]"):                           "value must be a string",
		deploymentWith("containers: [{name: a, resources: {limits: {memory: 1GB}}}]"):                   "must be a quantity",
		deploymentWith("containers: [{name: a, resources: {limits: {a: 1, b: 0.5, c: 1e3, d: .5Gi}}}]"): "",
		deploymentWith("tolerations: {}"):                                                               "must be a list",
		deploymentWith("hostNetwork: 'true'"):                                                           "must be true or false",
		deploymentWith("tolerations: [{key: a}, {key: a}], os: null"):                                   "",
		"v1 Service spec: {ports: [{port: 1}, {port: 1, protocol: TCP}]}":                               `repeats port 1 and protocol "TCP"`,
		"v1 Service spec: {ports: [{port: 1}, {port: 1, protocol: UDP, targetPort: a}]}":                "",
		"v1 Secret data: {a: not base64}":                                                               "data.a must be base64 text, and is a string",
		"v1 ConfigMap data: [a]":                                                                        "data must be a map",
		"example.org/v1 Service spec: {ports: 1}":                                                       "",
	} {
		got := CheckSchema(objectsOf(t, object)[0])
		if !strings.Contains(fmt.Sprint(got), want) || (len(got) == 0) != (want == "") {
			t.Errorf("%s: got %v, want %q", object, got, want)
		}
	}
}
