package e2e

import (
	"os"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

const packedCronJob = `apiVersion: batch/v1
kind: CronJob
metadata: {name: tick}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: tick, image: "registry.example/tick:v1.10"}]}}}}}
`

type inspected struct {
	Name, Version, Digest, YAMLDigest string
	Objects                           int
	Images, Provides, Needs           []string
	Kubernetes                        struct{ Declared, Inferred, Effective string }
}

func TestSourceFileAndCatalogShowOneBundle(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t, "TZ=Asia/Tokyo")
	sh.Write("tick/cronjob.yaml", packedCronJob)
	sh.Ctl("init", "tick", "--kubernetes=>=1.19 <=1.30").Prints("tick@1.10.0")
	sh.Ctl("pack", "tick").Prints("tick-1.10.0.tar").Notes("the range is narrowed", `CronJob "tick" uses batch/v1`)
	sh.Ctl("push", "tick", "catalog", "--channel=stable")

	var first inspected
	sh.Ctl("inspect", "tick", "-o", "json").Prints(`"provides": []`).JSON(&first)
	if k := first.Kubernetes; first.Objects != 1 || strings.Join(first.Images, "") != "registry.example/tick:v1.10" ||
		k.Declared != ">=1.19 <=1.30" || k.Inferred != ">=1.21" || k.Effective != ">=1.21 <1.31" {
		t.Errorf("got %+v", first)
	}
	elsewhere := testenv.NewShell(t, "TZ=UTC", "PATH=")
	elsewhere.Stdin = elsewhere.Ctl("pack", sh.Path("tick"), "--out=-").Stdout
	if elsewhere.Stdin != testenv.ReadFile(t, sh.Path("tick-1.10.0.tar")) {
		t.Error("another directory, zone and PATH give another file")
	}
	elsewhere.Ctl("inspect", "-").Prints(first.Digest)
	for _, arg := range []string{"tick-1.10.0.tar", "tick@1.10.0"} {
		sh.Ctl("inspect", arg, "--catalog=catalog").Prints(first.Digest, first.YAMLDigest, ">=1.21 <1.31")
	}
	sh.Run("skopeo", "inspect", "--raw", "oci-archive:tick-1.10.0.tar").OK().Prints("application/vnd.bundlectl.config.v1+json")
	sh.Run("oras", "pull", "--oci-layout", "tick-1.10.0.tar:1.10.0", "--output", "pulled").OK()
	if testenv.ReadFile(t, sh.Path("pulled", "manifest.yaml")) != sh.Ctl("inspect", "tick", "--manifest").Stdout {
		t.Error("oras pulls another manifest.yaml from the file")
	}
}

func TestPackWritesNothingForBadInput(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Write("good.yaml", packedCronJob)
	sh.Write("bad.yaml", packedCronJob+"kind: Job\n")
	pack := func(args ...string) testenv.Result {
		return sh.Run("bundlectl", append([]string{"pack", "--name=tick", "--version=1"}, args...)...)
	}
	pack("bad.yaml").Fails(1, `bad.yaml:5: duplicate key "kind"`)
	pack("good.yaml", "--kubernetes=<1.21").Fails(1, "good.yaml:1: ", "batch/v1")
	sh.Run("bundlectl", "pack", "good.yaml", "--version=1", "--name=Tick").Fails(2, `--name: name "Tick"`)
	pack("good.yaml", "--out=good.yaml").Fails(1, "would replace a manifest")
	pack("good.yaml", "--out=nowhere/tick.tar").Fails(1, "nowhere")
	pack("good.yaml", "--out="+os.DevNull).OK()
	pack("good.yaml", "--out=-", "-o", "json").Fails(2)
	if entries, _ := os.ReadDir(sh.Dir); len(entries) != 2 || testenv.ReadFile(t, sh.Path("good.yaml")) != packedCronJob {
		t.Errorf("the directory now holds %v", entries)
	}
	pack("good.yaml").OK().Notes("no Kubernetes range is declared")
	sh.Write("tick-1.0.0.tar", strings.Replace(testenv.ReadFile(t, sh.Path("tick-1.0.0.tar")), `"objects":1`, `"objects":2`, 1))
	sh.Run("bundlectl", "inspect", "tick-1.0.0.tar").Fails(4, "has the digest")
}

func TestCorpusChartPacksAndApplies(t *testing.T) {
	t.Parallel()
	chart := testenv.Corpus(t, "charts", "metallb")
	testenv.Tool(t, "helm")
	sh := testenv.NewShell(t, testenv.StartAPIServer(t, "1.34").Env())
	sh.Write("metallb/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nsources:\n- {path: '"+chart+"', namespace: metallb-system, createNamespace: true}\n")
	sh.Ctl("push", "metallb", "catalog", "--channel=stable").Prints("metallb@0.13.12", "1.19-")
	sh.Stdin = sh.Ctl("render", "metallb", "--catalog=catalog").Stdout
	sh.Run("kubectl", "apply", "--server-side", "-f", "-").OK().Prints("ipaddresspools.metallb.io")
	sh.Run("kubectl", "get", "deployments,daemonsets", "--namespace=metallb-system").OK().Prints("metallb-controller", "metallb-speaker")
}
