package library

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// The library cannot move an importer's client-go, or anything that client-go
// is built on, if no such module is in its graph.
func TestImportingTheLibraryMovesNeitherKubernetesNorGo(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFile(t, filepath.Join(dir, "go.mod"), fmt.Sprintf(`module operator.example

go 1.26.0

replace bundlectl.dev/pkg => %q

replace bundlectl.dev/internal/base => %q
`, testenv.Root("pkg"), testenv.Root("internal", "base")))
	testenv.WriteFile(t, filepath.Join(dir, "operator.go"), "package operator\n\nimport _ \"bundlectl.dev/pkg/client\"\n")
	goCommand(t, dir, "mod", "tidy")
	goCommand(t, dir, "build", ".")

	if version := goCommand(t, dir, "list", "-m", "-f", "{{.GoVersion}}"); version != "1.26.0\n" {
		t.Errorf("the importer now needs Go %s", version)
	}
	heavy := []string{"k8s.io/", "sigs.k8s.io/kustomize/", "sigs.k8s.io/structured-merge-diff", "github.com/aws/", "cloud.google.com/"}
	for module := range strings.FieldsSeq(goCommand(t, dir, "mod", "graph")) {
		for _, prefix := range heavy {
			if strings.HasPrefix(module, prefix) {
				t.Errorf("the importer now requires %s", module)
			}
		}
	}
}
