package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// layers lists the packages from the top down. One may import those that come
// after it in this list, and no other. A folder stands for all below it.
var layers = strings.Fields(`
	test cmd internal/tools internal/catalog/store/storetest internal/base/channeltest internal/testenv internal/base/testenv
	internal/cli internal/operator internal/server
	internal/fleet internal/cluster internal/addon internal/source internal/catalog
	pkg/client internal/base/gitcmd internal/base/layout internal/base/transport
	pkg/channel pkg/bundle pkg/trust pkg/kube pkg/manifest
	internal/base internal/flagcheck internal/buildinfo schemas`)

func goList(t *testing.T, args ...string) string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir = testenv.Root()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestImportsPointDown(t *testing.T) {
	layerOf := func(path string) int {
		i := slices.IndexFunc(layers, func(layer string) bool { return strings.HasPrefix(path+"/", "bundlectl.dev/"+layer+"/") })
		if i < 0 {
			t.Fatalf("%s has no place in the layers", path)
		}
		return i
	}
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "bundlectl.dev/...")) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "bundlectl.dev/") && layerOf(imported) < layerOf(paths[0]) {
				t.Errorf("%s imports %s, which stands above it", paths[0], imported)
			}
		}
	}
}
