package pack_test

import (
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/kube"
)

func TestInferenceGivesTheAPIServersAnswersForTheSameReasons(t *testing.T) {
	inferred := map[string]kube.Inference{}
	for _, a := range testenv.Addons(t) {
		inferred[a.String()] = kube.Infer(objectsOf(t, mustPack(t, a.Path, pack.Options{Draft: true, Exclude: a.Exclude})))
		for _, warning := range inferred[a.String()].Warnings {
			t.Errorf("%s is a released add-on, but: %s", a, warning)
		}
	}
	rows := strings.Split(strings.TrimSpace(testenv.ReadFile(t, testenv.Corpus(t, "APISERVERS.tsv"))), "\n")[1:]
	if len(rows) != 280 {
		t.Fatalf("got %d rows", len(rows))
	}
	for _, row := range rows {
		f := strings.Split(row, "\t")
		cluster, err := kube.ParseVersion(f[2])
		if err != nil {
			t.Fatal(err)
		}
		got, answer := inferred[f[0]+"@"+f[1]], f[3]
		explains := func(l kube.Limit) bool {
			kind, _, _ := strings.Cut(l.Object, " ")
			return !l.Range.Contains(cluster) &&
				(answer == "api: "+l.API+"/"+kind && l.Field == "" || l.Field != "" && strings.Contains(answer, l.Field[strings.LastIndex(l.Field, ".")+1:]))
		}
		if got.Range.Contains(cluster) != (answer == "ok") || answer != "ok" && !slices.ContainsFunc(got.Limits, explains) {
			t.Errorf("%.150s\ninferred %s from %q", row, got.Range, got.Limits)
		}
	}
}
