//go:build linux

package node

import (
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// initVariable holds the name of the node's cgroups, and makes a test program the node's first process.
const initVariable = "BUNDLECTL_TEST_NODE"

// The first process reports its progress by making these files.
const (
	stepIsolated  = "isolated"
	stepAPIServer = "api-server"
	stepReady     = "ready"
)

var tools = []string{
	"etcd", "kube-apiserver-1.34", "kube-controller-manager-1.34", "kube-scheduler-1.34", "kubelet-1.34",
	"kube-proxy-1.34", "kubectl", "containerd", "containerd-shim-runc-v2", "runc", "busybox", "nft", "ip",
}

// Initialisation runs on the main thread, as isolate needs.
func init() {
	if cgroup := os.Getenv(initVariable); cgroup != "" && os.Getpid() == 1 {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(0) // which ends every process and mount in the namespaces
		}()
		must(os.Chdir(os.Args[1]))
		isolate(cgroup)
		write(stepIsolated, "")
		startDaemons()
		write(stepReady, "")
		for {
			_, _ = syscall.Wait4(-1, nil, 0, nil) // orphans become this process's children
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func startDaemons() {
	start("etcd --data-dir /var/lib/etcd --unsafe-no-fsync")
	start("containerd --config containerd.toml")
	start(`kube-apiserver-1.34 --etcd-servers http://127.0.0.1:2379 --advertise-address ` + IP + `
		--tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv
		--authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged
		--service-cluster-ip-range ` + serviceRange + ` --kubelet-preferred-address-types InternalIP
		--service-account-issuer https://kubernetes.default.svc
		--service-account-key-file accounts.key --service-account-signing-key-file accounts.key`)
	retry(kubectl("get --raw /readyz"))
	write(stepAPIServer, "")
	start(`kube-controller-manager-1.34 --kubeconfig controllers.conf --leader-elect=false --secure-port 0
		--use-service-account-credentials --service-account-private-key-file accounts.key --root-ca-file tls.crt
		--flex-volume-plugin-dir /var/lib/kubelet/volume-plugins`)
	start("kube-scheduler-1.34 --kubeconfig scheduler.conf --leader-elect=false --secure-port 0")
	start("kubelet-1.34 --config kubelet.yaml --kubeconfig kubelet.conf --node-ip " + IP)
	retry(kubectl("get node node"))
	start("kube-proxy-1.34 --config proxy.yaml")
	retry(kubectl("get serviceaccount/default configmap/kube-root-ca.crt"))
	retry(func() error {
		conn, err := net.DialTimeout("tcp", apiServiceIP+":443", time.Second) // kube-proxy has made its rules
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if _, err := os.Stat(bridgeFile); err == nil {
		retry(kubectl("wait node/node --for condition=Ready"))
	}
}

func start(command string) {
	args := strings.Fields(command)
	output, err := os.Create(args[0] + ".log")
	must(err)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	must(cmd.Start())
}

func kubectl(args string) func() error {
	return func() error {
		return exec.Command("kubectl", strings.Fields("--kubeconfig admin.conf "+args)...).Run()
	}
}

// retry has no limit, since the test has one.
func retry(try func() error) {
	for try() != nil {
		time.Sleep(500 * time.Millisecond)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
