package bench

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
)

// BenchmarkOperator measures the peak memory of an operator that installs every
// add-on of the corpus, and then reads and checks each again and again.
func BenchmarkOperator(b *testing.B) {
	sh := testenv.NewShell(b, testenv.StartAPIServer(b, "1.34").Env())
	sh.PushCorpus("catalog")
	url, _ := sh.Serve("catalog")
	sh.Run("kubectl", "apply", "-f", testenv.Root("deploy", "bundle-operator", "operator.yaml")).OK()
	sh.Run("kubectl", "wait", "--for=condition=Established", "crd/addons.bundlectl.dev").OK()
	var resolution channel.Resolution
	sh.Ctl("resolve", "--catalog", "catalog", "-o", "json").JSON(&resolution)
	var addons string
	for _, pick := range resolution.Addons {
		spec := fmt.Sprintf("catalog: %q, interval: 10s", url)
		switch pick.Name {
		case "dashboard":
			spec += `, version: "<3.0.0-0"` // the corpus has no cert-manager
		case "kube-prometheus": // which has some objects of kube-state-metrics and metrics-server
			spec += `, patches: [{patch: '{apiVersion: v1, kind: Any, metadata: {name: any}, $patch: delete}',
  target: {kind: 'ClusterRole.*|APIService', name: 'kube-state-metrics|system:aggregated-metrics-reader|v1beta1.*'}}]`
		}
		addons += fmt.Sprintf("---\n{apiVersion: bundlectl.dev/v1, kind: Addon, metadata: {name: %s}, spec: {%s}}\n",
			pick.Name, spec)
	}
	sh.Run("kubectl", "apply", "-f", sh.Write("addons.yaml", addons)).OK()

	probes := testenv.FreeAddr(b)
	cmd := sh.Command("bundle-operator", "--metrics-listen=", "--probe-listen", probes)
	operator := testenv.Start(b, cmd, testenv.Answers("http://"+probes+"/readyz", http.StatusOK))
	defer func() {
		if b.Failed() {
			b.Log(sh.Run("kubectl", "get", "addons", "-o", "custom-columns=NAME:.metadata.name,ERRORS:.status.errors"))
		}
	}()
	testenv.Eventually(b, "every Addon to be synced", func() bool {
		time.Sleep(time.Second)
		synced := sh.Run("kubectl", "get", "addons", "-o", `jsonpath={..conditions[?(@.type=="Synced")].status}`).Stdout
		return strings.Count(synced, "True") == len(resolution.Addons)
	})
	time.Sleep(25 * time.Second)

	status := testenv.ReadFile(b, fmt.Sprintf("/proc/%d/status", operator.Cmd.Process.Pid))
	kibibytes, err := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1], 64)
	check(b, err)
	peak := cost{megabytes: kibibytes * 1024 / 1e6}
	row(fmt.Sprintf("the operator's peak memory with %d add-ons", len(resolution.Addons)), "200 MB",
		peak.memory(), "200 MB", 200/peak.megabytes, 1)
}
