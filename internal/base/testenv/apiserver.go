package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// APIServer is a running kube-apiserver with an etcd of its own. It has no
// nodes, so no pod ever runs and no workload becomes ready by itself.
type APIServer struct {
	// URL is where it listens.
	URL string
	// Kubeconfig is the path of a file that signs in as an administrator.
	Kubeconfig string

	minor, dir string
}

// StartAPIServer starts kube-apiserver-MINOR, such as "1.34", with any further
// flags. That takes about five seconds, so share one among subtests.
func StartAPIServer(t testing.TB, minor string, flags ...string) *APIServer {
	t.Helper()
	tool := Tool(t, "kube-apiserver-"+minor)
	addr := FreeAddr(t)
	s := &APIServer{URL: "https://" + addr, minor: minor, dir: t.TempDir()}
	etcd := "http://" + FreeAddr(t)
	Start(t, exec.Command(Tool(t, "etcd"), "--data-dir", s.file("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://"+FreeAddr(t),
	), Answers(etcd+"/health", http.StatusOK))

	host, port, _ := net.SplitHostPort(addr)
	key := WriteFile(t, s.file("sa.key"), signingKey(t))
	server := Start(t, exec.Command(tool, append([]string{
		"--etcd-servers=" + etcd,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--endpoint-reconciler-type=none",
		"--cert-dir=" + s.dir,
		"--token-auth-file=" + WriteFile(t, s.file("tokens.csv"), "admin,admin,1,system:masters\nalice,alice,2\n"),
		"--authorization-mode=RBAC",
		"--allow-privileged=true",
		"--service-cluster-ip-range=10.0.0.0/22",
		"--service-account-issuer=" + s.URL,
		"--service-account-key-file=" + key, "--service-account-signing-key-file=" + key,
		// Add-ons register webhooks and APIServices whose pods never run here.
		// Without these two the server would dial their cluster IPs.
		"--enable-aggregator-routing=true",
		"--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
	}, flags...)...), func() bool { return s.has("/readyz") && s.has("/api/v1/namespaces/default") })
	t.Cleanup(func() { _ = server.Cmd.Process.Kill() }) // a graceful stop takes seconds, and saves nothing
	s.Kubeconfig = s.KubeconfigFor(t, "admin")
	return s
}

// Env is the environment entry that points kubectl and bundlectl at the server.
func (s *APIServer) Env() string { return "KUBECONFIG=" + s.Kubeconfig }

// KubeconfigFor writes a kubeconfig with another token: a service account's,
// or "alice", a user who may do nothing.
func (s *APIServer) KubeconfigFor(t testing.TB, token string) string {
	t.Helper()
	return WriteFile(t, filepath.Join(t.TempDir(), "kubeconfig"), fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
`, s.URL, s.file("apiserver.crt"), token))
}

// StartControllers runs these controllers of kube-controller-manager, such as
// "garbagecollector" and "namespace". Name few: the workload controllers would
// overwrite the status that a test sets.
func (s *APIServer) StartControllers(t testing.TB, controllers ...string) {
	t.Helper()
	args := []string{
		"--kubeconfig=" + s.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--service-account-private-key-file=" + s.file("sa.key"), "--root-ca-file=" + s.file("apiserver.crt"),
		"--controllers=" + strings.Join(append(controllers, "serviceaccount"), ","),
	}
	if s.minor < "1.24" {
		args = append(args, "--port=0") // these still listen on every interface
	}
	Start(t, exec.Command(Tool(t, "kube-controller-manager-"+s.minor), args...), func() bool {
		return s.has("/api/v1/namespaces/default/serviceaccounts/default")
	})
}

func (s *APIServer) file(name string) string { return filepath.Join(s.dir, name) }

func (s *APIServer) has(path string) bool {
	ca, err := os.ReadFile(s.file("apiserver.crt"))
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(ca) {
		return false
	}
	client := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
	}}
	req, err := http.NewRequest(http.MethodGet, s.URL+path, nil)
	if err != nil {
		return false
	}
	req.Header.Set("Authorization", "Bearer admin")
	resp, err := client.Do(req)
	if err != nil {
		time.Sleep(100 * time.Millisecond) // handshakes would compete with its start
		return false
	}
	_ = resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

func signingKey(t testing.TB) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}
