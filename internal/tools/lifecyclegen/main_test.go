package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
)

func TestCommittedTableIsCurrent(t *testing.T) {
	if testing.Short() {
		t.Skip("downloads every release of the Kubernetes API modules")
	}
	dirs, err := download(t.Context())
	if err != nil {
		t.Skipf("the releases cannot be fetched: %v", err)
	}
	table, err := generate(dirs)
	if err != nil {
		t.Fatal(err)
	}
	committed := strings.ReplaceAll(testenv.ReadFile(t, testenv.Root("pkg", "kube", "lifecycle.txt")), "\r\n", "\n")
	if diff := cmp.Diff(committed, string(table)); diff != "" {
		t.Errorf("run `go generate ./pkg/kube` (-committed +generated):\n%.3000s", diff)
	}
}

func TestHistoryNamesOnlyWhatExists(t *testing.T) {
	if err := checkHistory(timeline{}); err == nil || !strings.Contains(err.Error(), "which no release has") {
		t.Errorf("got %v", err)
	}
}
