// Package testenv gives tests the real things that they run against: our own
// programs, the corpus of real add-ons, and services on loopback. A test whose
// tool or corpus is missing is skipped; .ci/run turns a skip into a failure.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// started is the environment before any test changed it. The go command needs
// it to find its caches.
var started = os.Environ()

var root = sync.OnceValue(func() string {
	dir, err := os.Getwd()
	if err != nil {
		panic(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "bundlectl")); err == nil {
			return dir
		}
	}
	panic("tests must run inside the checkout")
})

func init() { root() } // before any test changes directory

// Root returns a path below the top of the checkout.
func Root(elem ...string) string { return filepath.Join(append([]string{root()}, elem...)...) }

// Tool returns the path of a program on PATH, or skips the test.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		skip(t, name, name+" is not installed; .ci/run installs it")
	}
	return path
}

// skip skips the test, and notes what it lacked in the file from which
// `make test` writes its closing line.
func skip(t testing.TB, missing, reason string) {
	t.Helper()
	if path := os.Getenv("BUNDLECTL_MISSING_LOG"); path != "" {
		log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer log.Close()
		fmt.Fprintln(log, missing)
	}
	t.Skip(reason)
}

// Env returns an environment with a fresh HOME and dummy cloud credentials, in
// which no SDK finds a reason to look for a real host. Later values win.
func Env(t testing.TB, extra ...string) []string {
	t.Helper()
	home := t.TempDir()
	return append([]string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"XDG_CONFIG_HOME=" + filepath.Join(home, ".config"),
		"XDG_CACHE_HOME=" + filepath.Join(home, ".cache"),
		"XDG_STATE_HOME=" + filepath.Join(home, ".local", "state"),
		"DOCKER_CONFIG=" + filepath.Join(home, ".docker"),
		"KUBECONFIG=" + filepath.Join(home, "kubeconfig"),
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=testkey",
		"AWS_SECRET_ACCESS_KEY=testsecret",
		"AWS_REGION=us-east-1",
		"AWS_ENDPOINT_URL=http://127.0.0.1:1",
		"STORAGE_EMULATOR_HOST=127.0.0.1:1",
		"GCE_METADATA_HOST=127.0.0.1:1",
		"GIT_CONFIG_NOSYSTEM=1",
	}, extra...)
}

// Isolate puts this process in such an environment until the test ends.
func Isolate(t testing.TB, extra ...string) {
	t.Helper()
	for _, kv := range Env(t, extra...) {
		key, value, _ := strings.Cut(kv, "=")
		t.Setenv(key, value)
	}
}

// WriteFile writes a file, and the folders above it, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
