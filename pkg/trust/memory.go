package trust

import (
	"encoding/json"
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

// Memory keeps the furthest position that a [Verifier] has accepted.
type Memory interface {
	// Advance moves the record under key as [Position.Advance] does, and returns
	// it. It must be atomic. The zero Position only asks. The key is 32 hex
	// digits that stand for an origin, a channel and a set of trusted keys.
	Advance(key string, seen Position) (Position, error)
}

type processMemory struct {
	mu   sync.Mutex
	held map[string]Position
}

func (m *processMemory) Advance(key string, seen Position) (Position, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.held == nil {
		m.held = map[string]Position{}
	}
	m.held[key], _ = m.held[key].Advance(seen)
	return m.held[key], nil
}

// FileMemory keeps positions in files under dir, which it creates when it first
// has one to keep. Any number of processes may share it.
func FileMemory(dir string) Memory { return fileMemory(filepath.Join(dir, "sequences")) }

// fileMemory has a file with each record's sequence, and one beside it with its changes.
type fileMemory string

const changesSuffix = ".changes"

func (m fileMemory) Advance(key string, seen Position) (Position, error) {
	path := filepath.Join(string(m), key)
	// Most runs see nothing new, and need neither the lock nor a writable disk.
	held, err := readPosition(path)
	if _, isNew := held.Advance(seen); err == nil && !isNew {
		return held, nil
	}
	if err := os.MkdirAll(string(m), 0o700); err != nil {
		return Position{}, unwritable(err)
	}
	lock := flock.New(filepath.Join(string(m), "lock"))
	if err := lock.Lock(); err != nil {
		return Position{}, unwritable(err)
	}
	defer lock.Close()
	held, err = readPosition(path)
	next, isNew := held.Advance(seen)
	if err != nil || !isNew {
		return held, err
	}
	return next, writePosition(path, next)
}

func writePosition(path string, p Position) error {
	changes, err := json.Marshal(p)
	if err == nil {
		err = atomicfile.Write(path+changesSuffix, changes, 0o600)
	}
	if err == nil {
		err = atomicfile.Write(path, fmt.Appendf(nil, "%d\n", p.Sequence), 0o600)
	}
	if err != nil {
		return unwritable(err)
	}
	return nil
}

func readPosition(path string) (Position, error) {
	sequence, err := readSequence(path)
	if err != nil || sequence == 0 {
		return Position{}, err
	}
	var p Position
	data, err := os.ReadFile(path + changesSuffix)
	if err != nil || json.Unmarshal(data, &p) != nil || p.Sequence < sequence {
		return Position{Sequence: sequence}, nil // the next head that is accepted brings changes again
	}
	return p, nil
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
