package trust

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"bundlectl.dev/internal/base/atomicfile"
)

// Memory keeps the highest sequence that a [Verifier] has accepted.
type Memory interface {
	// Advance raises the record under key to sequence, unless it is higher
	// already, and returns the record. It must be atomic. The key is 32 hex
	// digits that stand for an origin, a channel and a set of trusted keys.
	Advance(key string, sequence uint64) (highest uint64, err error)
}

type processMemory struct {
	mu      sync.Mutex
	highest map[string]uint64
}

func (m *processMemory) Advance(key string, sequence uint64) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.highest == nil {
		m.highest = map[string]uint64{}
	}
	m.highest[key] = max(m.highest[key], sequence)
	return m.highest[key], nil
}

// FileMemory keeps sequences in files under dir, which it creates when it first
// has one to keep. Any number of processes may share it.
func FileMemory(dir string) Memory { return fileMemory(filepath.Join(dir, "sequences")) }

type fileMemory string

func (m fileMemory) Advance(key string, sequence uint64) (uint64, error) {
	path := filepath.Join(string(m), key)
	// Most runs see nothing new, and need neither the lock nor a writable disk.
	if highest, err := readSequence(path); err == nil && highest >= sequence {
		return highest, nil
	}
	if err := os.MkdirAll(string(m), 0o700); err != nil {
		return 0, unwritable(err)
	}
	lock := flock.New(filepath.Join(string(m), "lock"))
	if err := lock.Lock(); err != nil {
		return 0, unwritable(err)
	}
	defer lock.Close()
	highest, err := readSequence(path)
	if err != nil || highest >= sequence {
		return highest, err
	}
	if err := atomicfile.Write(path, fmt.Appendf(nil, "%d\n", sequence), 0o600); err != nil {
		return 0, unwritable(err)
	}
	return sequence, nil
}

func unwritable(err error) error {
	return fmt.Errorf("%w; set %s to a directory that can be written", err, stateDirVariable)
}

func readSequence(path string) (uint64, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	sequence, err := strconv.ParseUint(strings.TrimSpace(string(data)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s does not hold a sequence: delete it, and set a minimum sequence on the next run", path)
	}
	return sequence, nil
}

const stateDirVariable = "BUNDLECTL_STATE_DIR"

// DefaultStateDir is where the bundlectl command keeps its [FileMemory]:
// $BUNDLECTL_STATE_DIR, or "bundlectl" in the user's state directory.
func DefaultStateDir() (string, error) {
	if dir := os.Getenv(stateDirVariable); dir != "" {
		return dir, nil
	}
	base, err := userStateDir()
	if err != nil {
		return "", fmt.Errorf("find a directory to remember sequences in: %w; set %s", err, stateDirVariable)
	}
	return filepath.Join(base, "bundlectl"), nil
}

// userStateDir is not the cache directory: clearing that must not reopen the
// door to old heads.
func userStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		return os.UserConfigDir()
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}
