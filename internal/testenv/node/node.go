//go:build linux

package node

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

const (
	// IP is the node's address, which pods can reach.
	IP = "10.200.0.1"
	// Registry is a plain-HTTP registry on the node.
	Registry = "registry.test:5000"

	serviceRange = "10.96.0.0/16"
	podRange     = "10.244.0.0/24"
)

// Options change how the node starts.
type Options struct {
	// NoPodNetwork leaves the node NotReady until a pod writes [BridgeConfig] in [CNIDir].
	NoPodNetwork bool
}

// Node is a running cluster.
type Node struct {
	// Kubeconfig signs in as an administrator, through a port on the test's loopback.
	Kubeconfig string

	dir string
	// network is the cluster's network namespace.
	network *os.File
}

// Start runs a cluster until the test ends. That takes about ten seconds, so
// share one among subtests.
func Start(t testing.TB, opts Options) *Node {
	t.Helper()
	for _, tool := range tools {
		testenv.Tool(t, tool)
	}
	if _, err := os.Stat("/sys/fs/cgroup/memory"); err != nil || os.Geteuid() != 0 {
		t.Skip("the test node needs root and cgroup v1")
	}
	n := &Node{dir: t.TempDir()}
	adminToken := n.writeCredentials(t)
	n.writeConfig(t, opts)
	init := n.startInit(t)
	n.serveRegistry(t)
	n.Kubeconfig = n.writeKubeconfig(t, "test.conf", n.Forward(t, IP+":6443"), adminToken)
	for _, step := range []string{stepAPIServer, stepReady} {
		n.await(t, init, step)
	}
	return n
}

// Env is the environment entry that points kubectl and bundlectl at the cluster.
func (n *Node) Env() string { return "KUBECONFIG=" + n.Kubeconfig }

// startInit runs the test's own program again, as the first process of new namespaces.
func (n *Node) startInit(t testing.TB) *testenv.Process {
	t.Helper()
	cgroup := createCgroups(t)
	t.Cleanup(func() { n.showLogs(t) })
	cmd := exec.Command("/proc/self/exe", n.dir)
	cmd.Dir, cmd.Env = testenv.Root(), testenv.Env(t, initVariable+"="+cgroup)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true,
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
			syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
	}
	_, err := cmd.StdinPipe() // it ends when this closes, even if the test is killed
	check(t, err)
	init := testenv.Start(t, cmd, func() bool { return n.reached(stepIsolated) })
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	n.network, err = os.Open(namespaceOf(cmd.Process.Pid))
	check(t, err)
	t.Cleanup(func() { _ = n.network.Close() })
	return init
}

func (n *Node) reached(step string) bool {
	_, err := os.Stat(n.path(step))
	return err == nil
}

func (n *Node) await(t testing.TB, init *testenv.Process, step string) {
	t.Helper()
	testenv.Eventually(t, "the node's step "+step, func() bool {
		if errors.Is(init.Cmd.Process.Signal(syscall.Signal(0)), os.ErrProcessDone) {
			t.Fatal("the node ended before it was ready")
		}
		return n.reached(step)
	})
}

func (n *Node) showLogs(t testing.TB) {
	if !t.Failed() {
		return
	}
	logs, _ := filepath.Glob(n.path("*.log"))
	for _, log := range logs {
		text := testenv.ReadFile(t, log)
		t.Logf("the end of %s:\n%s", filepath.Base(log), text[max(0, len(text)-600):])
	}
}

func (n *Node) path(name string) string { return filepath.Join(n.dir, name) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
