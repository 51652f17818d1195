package testenv

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

var programs sync.Map // name → func() (string, error)

// Program builds cmd/NAME into bin/, unless it is up to date, and returns its path.
func Program(t testing.TB, name string) string {
	t.Helper()
	build, _ := programs.LoadOrStore(name, sync.OnceValues(func() (string, error) { return buildProgram(name) }))
	path, err := build.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func buildProgram(name string) (string, error) {
	bin := Root("bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(bin, ".lock")) // test packages run side by side
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin+string(filepath.Separator), "./cmd/"+name)
	cmd.Dir = Root()
	cmd.Env = append(slices.Clone(started), "CGO_ENABLED=0") // as shipped, also where the tests run under -race
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return exec.LookPath(filepath.Join(bin, name))
}

// Shell runs programs as one user would: in one directory, with one HOME.
type Shell struct {
	T     testing.TB
	Dir   string
	Env   []string
	Stdin string
}

// NewShell returns a user with an empty directory and the environment of [Env].
func NewShell(t testing.TB, env ...string) *Shell {
	t.Helper()
	return &Shell{T: t, Dir: t.TempDir(), Env: Env(t, env...)}
}

// Path returns a path below the shell's directory.
func (s *Shell) Path(elem ...string) string {
	return filepath.Join(append([]string{s.Dir}, elem...)...)
}

// Write writes a file below the shell's directory and returns its path.
func (s *Shell) Write(name, content string) string {
	s.T.Helper()
	return WriteFile(s.T, s.Path(name), content)
}

// Command prepares one of our programs, or a tool on PATH.
func (s *Shell) Command(name string, args ...string) *exec.Cmd {
	s.T.Helper()
	var path string
	if _, err := os.Stat(Root("cmd", name)); err == nil {
		path = Program(s.T, name)
	} else {
		path = Tool(s.T, name)
	}
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env, cmd.Stdin = s.Dir, s.Env, strings.NewReader(s.Stdin)
	return cmd
}

// Result is how a program ended.
type Result struct {
	t              testing.TB
	command        string
	Stdout, Stderr string
	Code           int
}

// Run runs a program to its end, whatever its exit status.
func (s *Shell) Run(name string, args ...string) Result {
	s.T.Helper()
	cmd := s.Command(name, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		s.T.Errorf("run %s: %v", name, err)
	}
	command := strings.Join(append([]string{name}, args...), " ")
	return Result{s.T, command, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Ctl runs bundlectl and requires success.
func (s *Shell) Ctl(args ...string) Result {
	s.T.Helper()
	return s.Run("bundlectl", args...).OK()
}

func (r Result) String() string {
	return fmt.Sprintf("%s: exit status %d\nstdout: %.2000s\nstderr: %.4000s", r.command, r.Code, r.Stdout, r.Stderr)
}

// OK requires exit status 0.
func (r Result) OK() Result {
	r.t.Helper()
	if r.Code != 0 {
		r.t.Fatal(r)
	}
	return r
}

// Fails requires this exit status, and each phrase on standard error.
func (r Result) Fails(code int, phrases ...string) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit status %d, got %v", code, r)
	}
	return r.Notes(phrases...)
}

// Notes requires each phrase on standard error.
func (r Result) Notes(phrases ...string) Result {
	r.t.Helper()
	return r.require("stderr", r.Stderr, phrases)
}

// Prints requires each phrase on standard output.
func (r Result) Prints(phrases ...string) Result {
	r.t.Helper()
	return r.require("stdout", r.Stdout, phrases)
}

func (r Result) require(stream, text string, phrases []string) Result {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			r.t.Errorf("want %q on %s of %v", phrase, stream, r)
		}
	}
	return r
}

// JSON decodes standard output.
func (r Result) JSON(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.t.Fatalf("%v in %v", err, r)
	}
}
