package cluster

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/version"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/kube"
)

func TestVersionOfAnEmulatingServer(t *testing.T) {
	testenv.Isolate(t)
	server := testenv.StartAPIServer(t, "1.34", "--emulated-version=1.32")
	got, err := Version(t.Context(), Options{Kubeconfig: server.Kubeconfig})
	if err != nil || got != kube.Minor(32) {
		t.Errorf("got %v, %v; want 1.32", got, err)
	}
	_, err = Version(t.Context(), Options{Kubeconfig: server.Kubeconfig, Context: "prod"})
	if err == nil || !strings.Contains(err.Error(), `"prod"`) {
		t.Errorf("an unknown context gave %v", err)
	}
	_, err = Version(t.Context(), Options{Kubeconfig: server.KubeconfigFor(t, "wrong")})
	if err == nil || !strings.Contains(err.Error(), "credentials") {
		t.Errorf("a wrong token gave %v", err)
	}
}

func TestServedVersion(t *testing.T) {
	for want, info := range map[string]version.Info{
		"1.31.4": {Major: "1", Minor: "31+", GitVersion: "v1.31.4-eks-2d5f260"},
		"1.34.3": {GitVersion: "v1.34.3", EmulationMajor: "1", EmulationMinor: "34"},
		"1.33":   {GitVersion: "v1.34.3", EmulationMajor: "1", EmulationMinor: "33"},
	} {
		if got, err := served(info); err != nil || got.String() != want {
			t.Errorf("%+v: got %v, %v; want %s", info, got, err, want)
		}
	}
}

func TestNoKubeconfig(t *testing.T) {
	testenv.Isolate(t, "KUBERNETES_SERVICE_HOST=")
	if _, err := Config(Options{}); !errors.Is(err, ErrNone) {
		t.Errorf("got %v", err)
	}
}
