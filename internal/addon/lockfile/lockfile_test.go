package lockfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon/lockfile"
	"bundlectl.dev/pkg/channel"
)

func TestALockMayBeEmptyButNotLackItsList(t *testing.T) {
	path := filepath.Join(t.TempDir(), "addons.lock")
	if err := lockfile.Write(path, &channel.Resolution{Channel: "stable", Kubernetes: "1.31"}); err != nil {
		t.Fatal(err)
	}
	if lock, err := lockfile.Read(path); err != nil || len(lock.Addons) != 0 {
		t.Errorf("an empty lock gave %v, %v", lock, err)
	}
	if err := os.WriteFile(path, []byte(`{"apiVersion": "bundlectl.dev/v1", "kind": "Lock", "addon": []}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := lockfile.Read(path); err == nil || !strings.Contains(err.Error(), `no "addons" list`) {
		t.Errorf("a lock without its list gave %v", err)
	}
}
