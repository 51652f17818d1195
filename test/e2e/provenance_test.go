package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/images"
)

// writeImageChart writes a chart whose workload and hook both run one image.
func writeImageChart(sh *testenv.Shell, image string) {
	pod := fmt.Sprintf("{restartPolicy: Never, containers: [{name: app, image: %q}]}", image)
	sh.Write("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")
	sh.Write("app/templates/pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: "+pod+"}\n")
	sh.Write("app/templates/hook.yaml", "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, "+
		"annotations: {helm.sh/hook: pre-upgrade}}, spec: {template: {spec: "+pod+"}}}\n")
}

func TestPinnedImagesStayUntilARepack(t *testing.T) {
	image := testenv.StartRegistry(t).Host + "/team/app:v1"
	first := images.Push(t, image, images.Image(images.Layer("first", 10)))
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	testenv.Tool(t, "helm")
	writeImageChart(sh, image)
	push := []string{"push", "app", "--pin-images", "--channel", "stable"}
	pinned := func(version, digest string) {
		t.Helper()
		var report struct{ Images []string }
		sh.Ctl("inspect", "app@"+version, "-o", "json").JSON(&report)
		if got := strings.Join(report.Images, " "); got != image+"@"+digest {
			t.Errorf("%s has the images %s, want only the one at %s", version, got, digest)
		}
	}
	sh.Ctl(push...)
	pinned("1.0.0", first)

	second := images.Push(t, image, images.Image(images.Layer("second", 10)))
	sh.Ctl(push...).Prints("unchanged")
	sh.Write("app/values.yaml", "unused: an input that changes no object\n")
	sh.Ctl(push...).Prints("unchanged")
	sh.Ctl(append(push, "--repack")...).Prints("app@1.0.0+1")
	pinned("1.0.0+1", second)

	writeImageChart(sh, strings.Replace(image, ":v1", ":absent", 1))
	sh.Run("bundlectl", "pack", "app", "--pin-images").Fails(1, "pin the image", ":absent")
}

func TestAPushRendersOnlyWhatItMust(t *testing.T) {
	testenv.Tool(t, "helm")
	sh := testenv.NewShell(t, "BUNDLECTL_CATALOG=catalog")
	writeImageChart(sh, "images.example/app:v1")
	sh.Ctl("push", "app")
	sh.Ctl("inspect", "app@1.0.0").Prints("local chart app 1.0.0", "Inputs digest:")
	sh.Ctl("key", "generate", "--out", "release")

	withoutHelm := *sh
	withoutHelm.Env = append(sh.Env[:len(sh.Env):len(sh.Env)], "PATH="+os.DevNull)
	withoutHelm.Ctl("push", "app").Prints("unchanged")
	// No signed channel has the stored bundle, so anybody could have planted it.
	signed := []string{"push", "app", "--channel", "stable", "--key", "release.key"}
	withoutHelm.Run("bundlectl", signed...).Fails(1, "helm")
	sh.Ctl(signed...)
	withoutHelm.Ctl(signed...).Prints("channel stable is unchanged")

	writeImageChart(sh, "images.example/app:v2")
	sh.Run("bundlectl", signed...).Fails(1, "--repack")
	sh.Ctl(append(signed, "--repack")...).Prints("app@1.0.0+1")
	withoutHelm.Ctl(append(signed, "--repack")...).Prints("unchanged", "app@1.0.0+1")
}
