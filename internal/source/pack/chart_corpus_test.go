package pack_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// leaves returns every value of some objects by its path, less namespaces and checksums.
func leaves(objects []manifest.Object) map[string]any {
	found := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				if !strings.Contains(key, "checksum") {
					walk(path+"/"+key, inner)
				}
			}
		case []any:
			for i, inner := range value {
				walk(fmt.Sprint(path, "/", i), inner)
			}
		case nil:
		default:
			found[path] = value
		}
	}
	for _, o := range objects {
		if o.IsCRD() { // one value, as they are large
			found[o.Name()] = fmt.Sprintf("%x", sha256.Sum256(manifest.Encode([]manifest.Object{o.Without("/metadata/namespace")})))
		} else if !strings.Contains(o.Ref().Hook, "test") {
			walk(o.Kind()+" "+o.Name()+" "+o.Ref().Hook, o.Without("/metadata/namespace").Content)
		}
	}
	return found
}

// corpusChart is a row of the corpus's table of charts.
type corpusChart struct{ dir, namespace, required string }

func (c corpusChart) pack(t *testing.T) *pack.Result {
	text := fmt.Sprintf("%skubernetes: '>=1.29 <1.35'\nsources: [{path: %q, namespace: %s, release: demo}]\n", chartSpec, c.dir, c.namespace)
	if c.required != "" {
		text += "parameters: [{name: clusterName, chartValue: " + c.required + "}]\n"
	}
	return mustPack(t, files{"bundlectl.yaml": text}.write(t), pack.Options{Fetch: fetch.Options{AllowOutsideLinks: true}})
}

func (c corpusChart) template(t *testing.T, cluster kube.Version, in bundle.Inputs, apis []string) map[string]any {
	args := []string{
		"template", "demo", c.dir, "--namespace", c.namespace, "--include-crds", "--kube-version", cluster.String(),
		"--api-versions", strings.Join(slices.Concat(kube.ServedKinds(cluster), apis), ","), fmt.Sprint("--is-upgrade=", in.Upgrade),
	}
	if c.required != "" {
		args = append(args, "--set", c.required+"="+in.Values["clusterName"])
	}
	return leaves(decodeAsKubernetes(t, []byte(testenv.NewShell(t).Run("helm", args...).OK().Stdout)))
}

func TestCorpusChartsRenderAsHelmDoes(t *testing.T) {
	testenv.Tool(t, "helm")
	testenv.Isolate(t)
	rows := strings.Split(strings.TrimSpace(testenv.ReadFile(t, testenv.Corpus(t, "CHARTS.tsv"))), "\n")[1:]
	for _, row := range rows {
		fields := strings.Split(row, "\t")
		c := corpusChart{testenv.Corpus(t, "charts", fields[0]), fields[1], fields[2]}
		t.Run(fields[0], func(t *testing.T) {
			result := c.pack(t)
			if fit := result.For(kube.Minor(34)).Compatibility; !fit.Effective.Contains(kube.Minor(34)) {
				t.Errorf("it is not offered on 1.34: %v", fit.Limits)
			}
			in := bundle.Inputs{Installer: true}
			if c.required != "" {
				in.Values = map[string]string{"clusterName": "prod-eu-1"}
			}
			// What helm does not render twice alike must be generated, and so be absent.
			var random []string
			for _, minor := range []int{29, 31, 33, 34} {
				cluster := kube.Version{Major: 1, Minor: minor, Patch: 4}
				var apis []string
				in.Upgrade = minor == 34
				if minor >= 33 {
					apis = []string{"monitoring.coreos.com/v1", "snapshot.storage.k8s.io/v1"}
				}
				in.Serves = bundle.ServesAPIs(apis)
				theirs := c.template(t, cluster, in, apis)
				if minor == 29 && len(result.Bundle.Config.Plan.AllSecrets()) > 0 {
					for path, value := range c.template(t, cluster, in, apis) {
						if theirs[path] != value {
							random = append(random, path)
						}
					}
				}
				maps.DeleteFunc(theirs, func(path string, _ any) bool { return slices.Contains(random, path) })
				ours, err := result.For(cluster).Bundle.Render(in)
				if err != nil {
					t.Fatal(err)
				}
				if got := leaves(append(ours.Objects, ours.Hooks...)); !maps.Equal(theirs, got) {
					t.Errorf("on %s (-helm +ours):\n%.3000s", cluster, cmp.Diff(theirs, got))
				}
			}
		})
	}
}
