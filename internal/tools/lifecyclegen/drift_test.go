//go:build drift

package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
)

// This downloads every release of the Kubernetes API modules, so only .ci/run runs it.
func TestCommittedTableIsCurrent(t *testing.T) {
	dirs, err := download(t.Context())
	if err != nil {
		t.Fatalf("the releases cannot be fetched: %v", err)
	}
	table, err := generate(dirs)
	if err != nil {
		t.Fatal(err)
	}
	committed := strings.ReplaceAll(testenv.ReadFile(t, testenv.Root("pkg", "kube", "lifecycle.txt")), "\r\n", "\n")
	if diff := cmp.Diff(committed, string(table)); diff != "" {
		t.Errorf("run `make generate` (-committed +generated):\n%.3000s", diff)
	}
}
