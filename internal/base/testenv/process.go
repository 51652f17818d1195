package testenv

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

var handedOut sync.Map

// FreeAddr returns a loopback address on which nothing listens. Ports come
// from below the kernel's ephemeral range, so that no outgoing connection
// takes one before its server has started.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		if _, used := handedOut.LoadOrStore(addr, true); used {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil {
			_ = l.Close()
			return addr
		}
	}
	t.Fatal("no free port")
	return ""
}

// Process is a server that runs until its test ends.
type Process struct {
	Cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// lazyCollector trades memory for time in the services, most of which are
// written in Go, so that they leave the cores to what is being tested.
const lazyCollector = "GOGC=400"

// Start runs cmd and waits until ready reports true. The process's output is
// shown if the test fails.
func Start(t testing.TB, cmd *exec.Cmd, ready func() bool) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, log: filepath.Join(t.TempDir(), "log"), done: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	if cmd.Env == nil {
		cmd.Env = Env(t, lazyCollector)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	name := filepath.Base(cmd.Path)
	t.Cleanup(func() {
		p.Stop()
		if t.Failed() {
			out := p.Log()
			t.Logf("the end of %s's output:\n%s", name, out[max(0, len(out)-1500):])
		}
	})
	Eventually(t, name+" to be ready", func() bool {
		select {
		case <-p.done:
			t.Fatalf("%s ended before it was ready", name)
		default:
		}
		return ready()
	})
	return p
}

// Log returns what the process has printed so far.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

// Stop asks the process to end, insists after a while, and waits for it.
func (p *Process) Stop() {
	_ = p.Cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(5 * time.Second):
		_ = p.Cmd.Process.Kill()
		<-p.done
	}
}

// Eventually polls until done reports true. Its limit only ends a hung test.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Answers returns a readiness check: a GET of url gives this status.
func Answers(url string, status int) func() bool {
	client := &http.Client{Timeout: 5 * time.Second}
	return func() bool {
		resp, err := client.Get(url)
		if err != nil {
			return false
		}
		_ = resp.Body.Close()
		return resp.StatusCode == status
	}
}

// Get returns the status and body of a GET.
func Get(t testing.TB, url string) (int, string) {
	t.Helper()
	resp, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(body)
}

// Serve starts bundle-server over a catalog and returns its URL once it is ready.
func (s *Shell) Serve(catalog string, args ...string) (string, *Process) {
	s.T.Helper()
	addr := FreeAddr(s.T)
	cmd := s.Command("bundle-server", append([]string{"--catalog", catalog, "--listen", addr}, args...)...)
	return "http://" + addr, Start(s.T, cmd, Answers("http://"+addr+"/readyz", http.StatusOK))
}
