package addon_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
)

func TestALockMayBeEmptyButNotLackItsList(t *testing.T) {
	path := filepath.Join(t.TempDir(), "addons.lock")
	if err := (addon.Lock{Channel: "stable", Kubernetes: "1.31"}).Write(path); err != nil {
		t.Fatal(err)
	}
	if lock, err := addon.ReadLock(path); err != nil || len(lock.Addons) != 0 {
		t.Errorf("an empty lock gave %v, %v", lock, err)
	}
	if err := os.WriteFile(path, []byte(`{"apiVersion": "bundlectl.dev/v1", "kind": "Lock", "addon": []}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := addon.ReadLock(path); err == nil || !strings.Contains(err.Error(), `no "addons" list`) {
		t.Errorf("a lock without its list gave %v", err)
	}
}
