package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// storedByFirstRelease unpacks what the programs of 0.1.0 wrote, which must
// never be written again. Its channel has app 1.0.0, 1.1.0 (yanked) and 1.2.0
// (at 0%). It holds a registry's storage; a mirror of that, made with --images
// and --image-registry inside.example/addons; an archive of the mirror; and the
// objects that `apply -f addons.yaml` left in a cluster.
func storedByFirstRelease(t *testing.T, env ...string) *testenv.Shell {
	sh := testenv.NewShell(t, env...)
	sh.Run("tar", "xzf", testenv.Root("test", "e2e", "testdata", "stored-by-0.1.0.tar.gz")).OK()
	return sh
}

func TestWhatTheFirstReleaseStoredCanBeWrittenOn(t *testing.T) {
	opens := func(sh *testenv.Shell, catalog, release string) {
		sh.T.Helper()
		sh.Ctl("verify", catalog)
		sh.Ctl("render", "app", "--catalog", catalog, "--kubernetes", "1.34").Prints("release: app " + release)
	}

	t.Run("a mirror and an archive", func(t *testing.T) {
		sh := storedByFirstRelease(t)
		opens(sh, "mirror", "1.0.0")
		opens(sh, "site.tar", "1.0.0")
		sh.Ctl("mirror", "site.tar", "origin", "--writable")
		sh.Ctl("channel", "rollout", "stable", "app@1.2.0", "--percent", "100", "--catalog", "origin")
		for _, copy := range []string{"mirror", "site.tar"} {
			sh.Ctl("mirror", "origin", copy)
			opens(sh, copy, "1.2.0")
		}
	})

	t.Run("a registry", func(t *testing.T) {
		sh, registry := storedByFirstRelease(t), testenv.StartRegistry(t)
		storage := filepath.Join(filepath.Dir(registry.Config), "data")
		if err := os.CopyFS(storage, os.DirFS(sh.Path("registry"))); err != nil {
			t.Fatal(err)
		}
		catalog := "oci://" + registry.Host + "/addons"
		opens(sh, catalog, "1.0.0")
		sh.Ctl("channel", "show", "stable", "--catalog", catalog).Prints("a fixture needs one")
		sh.Ctl("push", sh.Addon("app", "2.0.0"), catalog, "--channel", "stable").Prints("sequence 5")
		sh.Ctl("gc", catalog)
		opens(sh, catalog, "2.0.0")
	})

	t.Run("an installed add-on", func(t *testing.T) {
		sh := storedByFirstRelease(t, testenv.StartAPIServer(t, "1.34").Env(), "BUNDLECTL_CATALOG=origin")
		get := func(object, path string) string {
			return sh.Run("kubectl", "get", object, "-o", "jsonpath="+path).OK().Stdout
		}
		sh.Run("kubectl", "create", "-f", "cluster.json").OK()
		seed := get("secret/app", "{.data.seed}")
		sh.Ctl("mirror", "mirror", "origin", "--writable")
		sh.Run("bundlectl", "status").Prints("app", "1.0.0")

		sh.Ctl("apply", "-f", "addons.yaml")
		if generation := get("deployment/app", "{.metadata.generation}"); generation != "1" {
			t.Errorf("applying the same version changed the Deployment: it is at generation %s", generation)
		}
		sh.Ctl("channel", "rollout", "stable", "app@1.2.0", "--percent", "100")
		sh.Ctl("apply", "-f", "addons.yaml")
		if release := get("configmap/app", "{.data.release}"); release != "app 1.2.0" {
			t.Errorf("the upgrade left %q", release)
		}
		if got := get("secret/app", "{.data.seed}"); got != seed {
			t.Errorf("the generated secret went from %q to %q", seed, got)
		}
		sh.Ctl("delete", "app")
		sh.Run("kubectl", "get", "deployment/app").Fails(1, "not found")
	})
}
