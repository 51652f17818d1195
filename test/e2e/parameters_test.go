package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

const (
	roleParameter = `{name: role, optional: true, example: "arn:aws:iam::1:role/x", ` +
		`chartValue: 'serviceAccount.annotations.eks\.amazonaws\.com/role-arn'}`
	baseList = `apiVersion: bundlectl.dev/v1
kind: AddonList
catalog: %s
addons:
- name: cilium
- name: karpenter
- name: aws-load-balancer-controller
`
	clusterFile = `apiVersion: bundlectl.dev/v1
kind: AddonList
parameters: {clusterName: edge-%03[1]d,
  role: "arn:aws:iam::1:role/addons-%03[1]d",
  apiHost: api-%03[1]d.example}
`
)

// TestAFleetSharesOneList gives 150 clusters their own values for three real charts.
func TestAFleetSharesOneList(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "helm")
	first := newSite(t, testenv.StartAPIServer(t, "1.34"))
	for chart, parameters := range map[string]string{
		"cilium-1.19.6": "{name: clusterName, default: default, chartValue: cluster.name}, " +
			"{name: apiHost, optional: true, example: api.example, chartValue: k8sServiceHost}",
		"karpenter-1.13.0":                   "{name: clusterName, chartValue: settings.clusterName}, " + roleParameter,
		"aws-load-balancer-controller-3.5.0": "{name: clusterName, chartValue: clusterName}, " + roleParameter,
	} {
		if err := os.CopyFS(first.Path(chart, "chart"), os.DirFS(testenv.Corpus(t, "charts", chart))); err != nil {
			t.Fatal(err)
		}
		first.Write(chart+"/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nkubernetes: '1.34'\n"+
			"sources: [{path: chart, namespace: kube-system}]\nparameters: ["+parameters+"]\n")
		first.Ctl("push", chart, first.catalog, "--channel", "stable")
	}
	base := first.Write("base.yaml", fmt.Sprintf(baseList, first.catalog))
	files := func(n int) []string {
		return []string{"-f", base, "-f", first.Write(fmt.Sprintf("edge-%03d.yaml", n), fmt.Sprintf(clusterFile, n))}
	}
	first.ctl("apply", "-f", base).Fails(1, `base.yaml:6: karpenter: parameter "clusterName" is required`, "--set")
	first.ctl(append([]string{"render"}, files(0)...)...).Fails(1, "needs an installer", "--partial")

	var pattern string
	for n := range 150 {
		rendered := first.Ctl(append([]string{"render", "--partial", "--kubernetes", "1.34"}, files(n)...)...).Stdout
		own := strings.NewReplacer(fmt.Sprintf("edge-%03d", n), "NAME", fmt.Sprintf("addons-%03d", n), "ROLE",
			fmt.Sprintf("api-%03d", n), "HOST")
		if got := withoutChecksums(own.Replace(rendered)); n == 0 {
			pattern = got
		} else if got != pattern {
			t.Fatalf("cluster %d differs from the first by more than its values", n)
		}
	}
	for phrase, want := range map[string]int{
		"cluster-name: NAME\n": 1, "--cluster-name=NAME\n": 1, "value: NAME\n": 1, "role/ROLE": 2, "value: HOST.example\n": 3,
	} {
		if got := strings.Count(pattern, phrase); got < want {
			t.Errorf("the manifests have %q %d times, want %d", phrase, got, want)
		}
	}

	var keys []string
	for n, s := range []*site{first, newSite(t, testenv.StartAPIServer(t, "1.34"))} {
		s.Ctl(append([]string{"apply"}, files(n)...)...)
		s.Ctl(append([]string{"apply"}, files(n)...)...).Prints("cilium 1.19.6: unchanged", "controller 3.5.0: unchanged")
		for _, name := range []string{"cilium-ca", "hubble-server-certs", "aws-load-balancer-tls"} {
			var secret struct{ Data map[string][]byte }
			if err := json.Unmarshal([]byte(s.kubectl("get", "-n", "kube-system", "secret", name, "-o", "json")), &secret); err != nil {
				t.Fatal(err)
			}
			key := string(secret.Data["ca.key"]) + string(secret.Data["tls.key"])
			if key == "" || strings.Contains(strings.Join(keys, ""), key) {
				t.Errorf("Secret %s of cluster %d has no key of its own", name, n)
			}
			keys = append(keys, key)
		}
	}
	requireNoPrivateKey(t, first.catalog)
}

func withoutChecksums(manifest string) string {
	var kept strings.Builder
	for line := range strings.Lines(manifest) {
		if !strings.Contains(line, "checksum") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func requireNoPrivateKey(t *testing.T, catalog string) {
	blobs, _ := filepath.Glob(filepath.Join(catalog, "blobs", "sha256", "*"))
	if len(blobs) == 0 {
		t.Fatal("the catalog has no blobs")
	}
	for _, blob := range blobs {
		data := []byte(testenv.ReadFile(t, blob))
		if layer, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, _ = io.ReadAll(layer)
		}
		for _, start := range []string{"-----BEGIN RSA PRI", "-----BEGIN EC PRIV", "-----BEGIN PRIVATE"} {
			if bytes.Contains(data, []byte(start)) || bytes.Contains(data, base64.StdEncoding.AppendEncode(nil, []byte(start))) {
				t.Errorf("%s holds a private key", blob)
			}
		}
	}
}
