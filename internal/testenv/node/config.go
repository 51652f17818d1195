//go:build linux

package node

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"bundlectl.dev/internal/base/testenv"
)

const (
	// CNIDir is where the node looks for the pod network's configuration.
	CNIDir = configDir + "/cni"
	// BridgeConfig is a configuration that gives the node a pod network.
	BridgeConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", ` +
		`"isDefaultGateway": true, "hairpinMode": true, ` +
		`"ipam": {"type": "host-local", "ranges": [[{"subnet": "` + podRange + `"}]]}}]}`

	// configDir is the node's directory, as seen from inside.
	configDir    = "/run/node"
	bridgeFile   = "cni/bridge.conflist"
	cniPlugins   = "/usr/lib/cni"
	apiServiceIP = "10.96.0.1"
)

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "` + pauseImage + `"
  restrict_oom_score_adj = true # no pod is shielded at the cost of the machine's other processes
  disable_apparmor = true
  cni = {bin_dir = "` + cniPlugins + `", conf_dir = "` + CNIDir + `"}
  registry = {config_path = "` + configDir + `/certs.d"}
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
clusterDNS: [127.0.0.1]
failCgroupV1: false
failSwapOn: false
oomScoreAdj: %s
maxOpenFiles: %d
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volume-plugins
# The disk and the memory are the whole machine's, so their use is no reason to evict.
evictionHard: {memory.available: "0%%"}
imageGCHighThresholdPercent: 100
`

const proxyConfig = `apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: proxy.conf}
mode: nftables
clusterCIDR: ` + podRange + `
oomScoreAdj: %s
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s} # 0 leaves them alone
`

func (n *Node) writeConfig(t testing.TB, opts Options) {
	t.Helper()
	testenv.Tool(t, cniPlugins+"/bridge")
	var files syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	oomScore := strings.TrimSpace(testenv.ReadFile(t, "/proc/self/oom_score_adj"))
	n.write(t, "hosts", "127.0.0.1 localhost\n"+IP+" node registry.test\n")
	n.write(t, "resolv.conf", "nameserver 127.0.0.1\n")
	n.write(t, "containerd.toml", containerdConfig)
	n.write(t, "kubelet.yaml", fmt.Sprintf(kubeletConfig, oomScore, files.Max))
	n.write(t, "proxy.yaml", fmt.Sprintf(proxyConfig, oomScore))
	n.AllowRegistry(t, Registry)
	check(t, os.Mkdir(n.path("cni"), 0o755))
	if !opts.NoPodNetwork {
		n.write(t, bridgeFile, BridgeConfig)
	}
}

// AllowRegistry lets containerd pull from HOST:PORT over plain HTTP.
func (n *Node) AllowRegistry(t testing.TB, host string) {
	t.Helper()
	n.write(t, "certs.d/"+host+"/hosts.toml", fmt.Sprintf("server = %[1]q\n[host.%[1]q]\n", "http://"+host))
}

// writeCredentials returns the administrator's token.
func (n *Node) writeCredentials(t testing.TB) string {
	t.Helper()
	addresses := []net.IP{net.ParseIP(IP), net.ParseIP(apiServiceIP), net.IPv4(127, 0, 0, 1)}
	certificate, key, err := cert.GenerateSelfSignedCertKey("kubernetes.default.svc", addresses, nil)
	check(t, err)
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	check(t, err)
	n.write(t, "tls.crt", string(certificate))
	n.write(t, "tls.key", string(key))
	n.write(t, "accounts.key", string(accountKey))

	var table string
	tokens := map[string]string{}
	for file, user := range map[string]string{ // NAME,UID,GROUP
		"admin.conf":       "admin,1,system:masters",
		"controllers.conf": "system:kube-controller-manager,2",
		"scheduler.conf":   "system:kube-scheduler,3",
		"proxy.conf":       "system:kube-proxy,4",
		"kubelet.conf":     "system:node:node,5,system:nodes",
	} {
		tokens[file] = rand.Text()
		table += tokens[file] + "," + user + "\n"
		n.writeKubeconfig(t, file, IP+":6443", tokens[file])
	}
	n.write(t, "tokens.csv", table)
	return tokens["admin.conf"]
}

func (n *Node) writeKubeconfig(t testing.TB, file, server, token string) string {
	t.Helper()
	return n.write(t, file, fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
`, server, n.path("tls.crt"), token))
}

func (n *Node) write(t testing.TB, name, content string) string {
	t.Helper()
	return testenv.WriteFile(t, n.path(name), content)
}
