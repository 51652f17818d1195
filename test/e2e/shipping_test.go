//go:build linux

package e2e

import (
	"debug/elf"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// toolchain runs a command that needs the go command's own environment.
func toolchain(t *testing.T, dir, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, name), args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
}

func TestShipping(t *testing.T) {
	readme := testenv.ReadFile(t, testenv.Root("README.md"))
	platforms := "PLATFORMS=linux/" + runtime.GOARCH // each other one would take a cold build
	dist := t.TempDir()
	toolchain(t, testenv.Root(), "make", "dist", "image", platforms, "DIST="+dist)
	archives, _ := filepath.Glob(filepath.Join(dist, "*.tar.gz"))
	if len(archives) != 1 {
		t.Fatalf("got archives %v", archives)
	}
	folder := strings.TrimSuffix(filepath.Base(archives[0]), ".tar.gz")
	version := strings.Split(folder, "_")[1]

	t.Run("the README works from an unpacked archive", func(t *testing.T) {
		toolchain(t, dist, "sha256sum", "--check", "checksums.txt")
		sh := testenv.NewShell(t)
		sh.Run("tar", "xzf", archives[0]).OK()
		sh.Run("bash", "-ec", "source "+folder+"/completions/bundlectl.bash; "+folder+"/bundlectl version").OK().Prints("bundlectl " + version)
		program, err := elf.Open(sh.Path(folder, "bundlectl"))
		if err != nil {
			t.Fatal(err)
		}
		defer program.Close()
		if program.Section(".interp") != nil {
			t.Error("the program is not static")
		}
		followPage(t, readme, sh.Path(folder), sh.Path(folder, "examples"))
	})

	t.Run("a copy of the source elsewhere gives the same archive", func(t *testing.T) {
		elsewhere := t.TempDir()
		toolchain(t, testenv.Root(), "bash", "-ec", `umask 077; git ls-files -z --cached --others --exclude-standard | tar c --null -T - | tar xm --no-same-permissions -C "$0"`, elsewhere)
		toolchain(t, elsewhere, "make", "dist", platforms)
		if a, b := testenv.ReadFile(t, filepath.Join(dist, "checksums.txt")), testenv.ReadFile(t, filepath.Join(elsewhere, "dist", "checksums.txt")); a != b {
			t.Errorf("got\n%s%s", a, b)
		}
	})

	t.Run("the README works from go install in a fresh clone", func(t *testing.T) {
		clone, bin := t.TempDir(), t.TempDir()
		toolchain(t, clone, "git", "clone", "-q", "file://"+testenv.Root(), ".")
		toolchain(t, clone, "env", "GOBIN="+bin, "go", "install", "-ldflags=-s -w", "./cmd/...")
		followPage(t, readme, bin, filepath.Join(clone, "examples"))
	})

	t.Run("the images run as no root, and the bundles in deploy name them", func(t *testing.T) {
		registry, sh := testenv.StartRegistry(t), testenv.NewShell(t)
		for _, program := range []string{"bundle-server", "bundle-operator"} {
			ref := registry.Host + "/" + program + ":" + version
			sh.Run("crane", "push", filepath.Join(dist, program+".oci"), ref).OK()
			sh.Run("crane", "config", "--platform", "linux/"+runtime.GOARCH, ref).OK().Prints(`"User":"65532:65532"`, `"Entrypoint":["/`+program+`"]`)
			sh.Run("bash", "-ec", `crane export --platform "$2" "$0" - | tar x; ./"$1" --version; grep -c BEGIN etc/ssl/certs/*`, ref, program, "linux/"+runtime.GOARCH).OK().Prints(version)
			sh.Ctl("inspect", testenv.Root("deploy", program), "-o", "json").Prints(`"version": "`+version+`"`, `"`+program+":"+version+`"`)
		}
	})

	t.Run("the CronJob in deploy names bundlectl's image", func(t *testing.T) {
		testenv.ReadFile(t, filepath.Join(dist, "bundlectl.oci", "index.json"))
		if !strings.Contains(testenv.ReadFile(t, testenv.Root("deploy", "channel-sync", "cronjob.yaml")), "image: bundlectl:"+version) {
			t.Errorf("its image is not of release %s", version)
		}
	})

	t.Run("an API server takes the server's bundle", func(t *testing.T) {
		sh := testenv.NewShell(t, testenv.StartAPIServer(t, "1.34").Env())
		if r := sh.Run("kubectl", "apply", "--server-side", "-f", testenv.Root("deploy", "bundle-server", "server.yaml")).OK(); r.Stderr != "" {
			t.Errorf("with warnings, as for a breach of the restricted pod standard: %s", r.Stderr)
		}
	})
}
