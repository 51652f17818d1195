//go:build linux

package node

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// hierarchy is a cgroup v1 hierarchy, and this process's place in it.
type hierarchy struct{ controllers, cgroup string }

func (h hierarchy) mountPoint() string {
	return filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(h.controllers, "name="))
}

func (h hierarchy) path(name string) string { return filepath.Join(h.mountPoint(), h.cgroup, name) }

func hierarchies() (all []hierarchy, err error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(text)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); fields[1] != "" {
			all = append(all, hierarchy{fields[1], fields[2]})
		}
	}
	return all, err
}

// createCgroups makes a cgroup below this process's in each hierarchy, and returns their name.
func createCgroups(t testing.TB) string {
	t.Helper()
	all, err := hierarchies()
	check(t, err)
	name := "test-node-" + rand.Text()
	for _, h := range all {
		dir := h.path(name)
		check(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() { testenv.Eventually(t, dir+" to empty", func() bool { return removeCgroup(dir) == nil }) })
		controllers := strings.Split(h.controllers, ",")
		if slices.Contains(controllers, "cpuset") {
			for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
				testenv.WriteFile(t, filepath.Join(dir, file), testenv.ReadFile(t, h.path(file)))
			}
		}
		if slices.Contains(controllers, "cpu") {
			// By default the group would weigh as one process, and its daemons starve on a busy machine.
			testenv.WriteFile(t, filepath.Join(dir, "cpu.shares"), "8192")
		}
	}
	return name
}

func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}
