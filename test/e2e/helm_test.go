package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cluster/apply"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

var allCharts = flag.Bool("all-charts", false, "compare every chart of the corpus with helm, which takes ten minutes")

// quickCharts have hooks, a second version, generated secrets or custom APIs, and few objects.
var quickCharts = []string{"ingress-nginx", "aws-load-balancer-controller", "aws-ebs-csi-driver"}

// corpusChart is a chart of the corpus in each of its versions, oldest first.
type corpusChart struct {
	name, namespace, required string
	versions                  []string
}

func corpusCharts(t *testing.T) (charts []*corpusChart) {
	table := csv.NewReader(strings.NewReader(testenv.ReadFile(t, testenv.Corpus(t, "CHARTS.tsv"))))
	table.Comma = '\t'
	rows, err := table.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows[1:] {
		split := strings.LastIndex(row[0], "-")
		if len(charts) == 0 || charts[len(charts)-1].name != row[0][:split] {
			charts = append(charts, &corpusChart{name: row[0][:split], namespace: row[1], required: row[2]})
		}
		last := charts[len(charts)-1]
		last.versions = append(last.versions, row[0][split+1:])
	}
	return charts
}

// TestChartsInstallAsWithHelm takes each chart through an install, an upgrade and
// a removal, first with helm and then with bundlectl, on one API server.
func TestChartsInstallAsWithHelm(t *testing.T) {
	t.Parallel()
	charts := corpusCharts(t)
	testenv.Tool(t, "helm")
	server := testenv.StartAPIServer(t, "1.34")
	newSite(t, server).finishJobs()
	for _, chart := range charts {
		if !*allCharts && !slices.Contains(quickCharts, chart.name) {
			continue
		}
		t.Run(chart.name, func(t *testing.T) {
			r := &chartRun{site: newSite(t, server), chart: chart}
			apis := r.publish()
			r.compare()
			if len(apis) > 0 && !t.Failed() {
				t.Logf("again with %q", apis)
				defer r.serve(apis)()
				r.compare()
			}
		})
	}
}

// finishJobs stands in for a node, until the test ends.
func (s *site) finishJobs() {
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	s.Cleanup(func() {
		cancel()
		worker.Wait()
	})
	worker.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			var jobs batchv1.JobList
			_ = s.client.List(ctx, &jobs) // the next turn tries again
			for _, job := range jobs.Items {
				if job.Status.Succeeded == 0 {
					_ = s.client.Status().Patch(ctx, &job, jobEnd(batchv1.JobComplete))
				}
			}
		}
	})
}

type chartRun struct {
	*site
	chart *corpusChart

	mu sync.Mutex
	// written holds every object that either tool has made, and hooks those of the present step, in order.
	written map[apply.Ref]bool
	hooks   []string
}

func (r *chartRun) path(version string) string {
	return testenv.Corpus(r, "charts", r.chart.name+"-"+version)
}

// publish returns the custom APIs that the chart asks about.
func (r *chartRun) publish() (apis []string) {
	for _, version := range r.chart.versions {
		spec := fmt.Sprintf("apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: %s\nkubernetes: '1.34'\n"+
			"sources: [{path: %q, namespace: %s, release: %[1]s}]\n", r.chart.name, r.path(version), r.chart.namespace)
		if r.chart.required != "" {
			spec += "parameters: [{name: clusterName, chartValue: " + r.chart.required + "}]\n"
		}
		source := r.Write(version+"/bundlectl.yaml", spec)
		r.Ctl("pack", source, "--allow-outside-links", "--out", version+".tar")
		r.Ctl("push", version+".tar", r.catalog, "--channel", "stable")
		var inspected struct{ Plan *bundle.Plan }
		r.Ctl("inspect", version+".tar", "-o", "json").JSON(&inspected)
		apis = append(apis, inspected.Plan.APIs()...)
	}
	r.apply("---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + r.chart.namespace + "}}")
	slices.Sort(apis)
	return slices.Compact(apis)
}

// state is what a step has run, and the values of all that is then in the cluster.
type state struct {
	hooks  []string
	values map[string]string
}

func (r *chartRun) compare() {
	r.written = map[apply.Ref]bool{}
	kubeconfig := "--kubeconfig=" + r.behind(r.config, r.note)
	name, first, last := r.chart.name, r.chart.versions[0], r.chart.versions[len(r.chart.versions)-1]
	helmFlags, ourFlags := []string{kubeconfig, "--namespace", r.chart.namespace}, []string{kubeconfig}
	var helmValues []string
	if r.chart.required != "" {
		helmValues, ourFlags = []string{"--set", r.chart.required + "=prod"}, append(ourFlags, "--set",
			"clusterName=prod")
	}
	theirs := [][]string{slices.Concat([]string{"install", name, r.path(first)}, helmFlags, helmValues)}
	ours := [][]string{append([]string{"apply", name + "@" + first}, ourFlags...)}
	if last != first {
		theirs = append(theirs, slices.Concat([]string{"upgrade", name, r.path(last)}, helmFlags, helmValues))
		ours = append(ours, append([]string{"apply", name + "@" + last}, ourFlags...))
	}
	want := r.walk("helm", append(theirs, append([]string{"uninstall", name}, helmFlags...)))
	got := r.walk("bundlectl", append(ours, []string{"delete", name, kubeconfig}))
	for step := range want {
		r.differences(step, step == len(want)-1, want[step], got[step])
	}
}

// walk runs a tool's steps, and then removes what it has left.
func (r *chartRun) walk(tool string, steps [][]string) (states []state) {
	defer func() {
		for ref := range r.written {
			r.remove(ref)
		}
		r.remove(apply.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "kube-system",
			Name: apply.InventoryName(r.chart.name)})
	}()
	for _, args := range steps {
		r.hooks = nil
		r.Shell.Run(tool, args...).OK()
		now := state{r.hooks, map[string]string{}}
		for ref := range r.written {
			if u := named(ref.APIVersion, ref.Kind, ref.Namespace, ref.Name); r.isThere(u) {
				flatten(now.values, ref.String()+" ", u.Object)
			}
		}
		states = append(states, now)
	}
	return states
}

func (r *chartRun) isThere(u *unstructured.Unstructured) bool {
	err := r.client.Get(r.Context(), client.ObjectKeyFromObject(u), u)
	if !meta.IsNoMatchError(err) {
		r.must(client.IgnoreNotFound(err))
	}
	return err == nil
}

func (r *chartRun) remove(ref apply.Ref) {
	u := named(ref.APIVersion, ref.Kind, ref.Namespace, ref.Name)
	if !r.isThere(u) {
		return
	}
	r.must(client.IgnoreNotFound(r.client.Delete(r.Context(), u, client.PropagationPolicy("Background"))))
	if ref.Kind == "Namespace" && r.isThere(u) { // as its controller would
		delete(u.Object, "spec")
		r.must(r.client.SubResource("finalize").Update(r.Context(), u))
	}
	testenv.Eventually(r, ref.String()+" to go", func() bool { return !r.isThere(u) })
}

// note records the objects that a tool writes.
func (r *chartRun) note(_ http.ResponseWriter, req *http.Request) bool {
	if req.Method != http.MethodPatch && req.Method != http.MethodPost || req.URL.Query().Has("dryRun") {
		return false
	}
	body, _ := io.ReadAll(req.Body)
	req.Body = io.NopCloser(bytes.NewReader(body))
	var o manifest.Object
	if json.Unmarshal(body, &o.Content) != nil || o.Name() == "" || ownRecords.MatchString(o.Name()) {
		return false
	}
	ref := apply.RefOf(o)
	ref.Namespace = ""
	if inPath := namespaceInPath.FindStringSubmatch(req.URL.Path); inPath != nil {
		ref.Namespace = inPath[1]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written[ref] = true
	// Once it has ended, we write a Job again to give it its time to live.
	if _, isHook := o.Hook(); isHook && (ref.Kind != "Job" || !slices.Contains(r.hooks, ref.String()) ||
		o.Get("spec", "ttlSecondsAfterFinished") == nil) {
		r.hooks = append(r.hooks, ref.String())
	}
	return false
}

var (
	ownRecords      = regexp.MustCompile(`^(sh\.helm\.release|bundlectl\.inventory)\.`)
	namespaceInPath = regexp.MustCompile(`/namespaces/([^/]+)/`)
)

func flatten(into map[string]string, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if key != "managedFields" {
				flatten(into, path+"/"+key, inner)
			}
		}
	case []any:
		for i, inner := range value {
			flatten(into, fmt.Sprint(path, "/", i), inner)
		}
	default:
		into[path] = fmt.Sprint(value)
	}
}

// Values that are not compared, and values of which only the presence is.
var (
	bookkeeping = regexp.MustCompile(strings.Join([]string{
		` /status/| /metadata/(uid|resourceVersion|generation|creationTimestamp)$`,
		` /metadata/(labels|annotations)/bundlectl\.dev/`,
		` /metadata/(labels/app\.kubernetes\.io/managed-by$|annotations/meta\.helm\.sh/)`,
	}, "|"))
	randomValue = regexp.MustCompile(strings.Join([]string{
		`/clusterIPs?(/\d+)?$|[nN]odePort$|controller-uid$`, // the server's choices
		`^Secret .* /data/(tls\.|ca\.|admin-password)|/caBundle$|/annotations/.*checksum`,
	}, "|"))
)

func (r *chartRun) differences(step int, removed bool, want, got state) {
	if !slices.Equal(want.hooks, got.hooks) {
		r.Errorf("step %d: helm ran the hooks\n%q\nand we\n%q", step, want.hooks, got.hooks)
	}
	if step == 0 && len(want.values) == 0 {
		r.Error("helm has installed nothing")
	}
	var lines []string
	paths := slices.Concat(slices.Collect(maps.Keys(want.values)), slices.Collect(maps.Keys(got.values)))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		theirs, ours := want.values[path], got.values[path]
		switch {
		case theirs == ours, bookkeeping.MatchString(path):
		case randomValue.MatchString(path) && theirs != "" && ours != "":
		case strings.HasPrefix(path, "CustomResourceDefinition") && removed:
			// Helm deletes the CRDs in templates/, and all resources of their kinds. We need --delete-crds.
		case strings.HasPrefix(path, "Namespace") && removed:
			// Helm deletes the Namespaces in templates/, and all that they hold. We need --delete-namespaces.
		case strings.HasPrefix(path, "CustomResourceDefinition") && step > 0 && r.hasCRDFolder():
			// Helm never upgrades the CRDs in crds/. We do.
		default:
			lines = append(lines, fmt.Sprintf("%s: helm %.80s, we %.80s", path, cmp.Or(theirs, "-"), cmp.Or(ours, "-")))
		}
	}
	if len(lines) > 0 {
		r.Errorf("step %d: %d values differ:\n%s", step, len(lines), strings.Join(lines[:min(len(lines), 12)], "\n"))
	}
}

func (r *chartRun) hasCRDFolder() bool {
	_, err := os.Stat(r.path(r.chart.versions[0]) + "/crds")
	return err == nil
}

// serve makes the cluster serve GROUP/VERSION and GROUP/VERSION/KIND, until remove is called.
func (r *chartRun) serve(apis []string) (remove func()) {
	versions := map[[2]string][]string{} // by group and kind
	add := func(group, version, kind string) {
		key := [2]string{group, kind}
		if !slices.Contains(versions[key], version) {
			versions[key] = append(versions[key], version)
		}
	}
	for _, api := range apis {
		parts := append(strings.Split(api, "/"), "Placeholder")
		add(parts[0], parts[1], parts[2])
	}
	var crds []apply.Ref
	for key, names := range versions {
		var served []string
		for i, name := range names {
			served = append(served, fmt.Sprintf(`{name: %s, served: true, storage: %t,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, name, i == 0))
		}
		plural, scope := strings.ToLower(key[1])+"s", "Namespaced"
		r.apply(fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: unapproved}},
  spec: {group: %[2]s, scope: %[3]s, names: {kind: %[4]s, plural: %[1]s}, versions: [%[5]s]}}`,
			plural, key[0], scope, key[1], strings.Join(served, ", ")))
		r.kubectl("wait", "--for=condition=Established", "crd/"+plural+"."+key[0])
		crds = append(crds, apply.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition",
			Name: plural + "." + key[0]})
	}
	return func() {
		for _, crd := range crds {
			r.remove(crd)
		}
	}
}
