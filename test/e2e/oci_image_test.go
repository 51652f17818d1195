package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"bundlectl.dev/internal/base/testenv"
)

func TestAMirroredImageIsPulledFromTheServer(t *testing.T) {
	t.Parallel()
	sh, upstream := testenv.NewShell(t), testenv.StartRegistry(t)
	image := upstream.Host + "/team/app:1.0"
	index, err := random.Index(5<<20, 1, 2) // layers large enough to be streamed
	if err != nil {
		t.Fatal(err)
	}
	tag, err := name.NewTag(image)
	if err == nil {
		err = remote.WriteIndex(tag, index)
	}
	if err != nil {
		t.Fatal(err)
	}
	want, _ := index.Digest()
	source := sh.Write("app.yaml", fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: app}\nspec: {containers: [{name: app, image: %q}]}\n", image))
	sh.Ctl("push", source, "origin", "--name", "app", "--version", "1.0.0", "--channel", "stable")
	sh.Ctl("mirror", "origin", "site", "--images")
	upstream.Stop()

	addr := testenv.FreeAddr(t)
	url := "http://" + addr
	testenv.Start(t, sh.Command("bundle-server", "--catalog", "site", "--listen", addr, "--image-registry", addr+"/images"), testenv.Answers(url+"/readyz", 200))
	relocated := addr + "/images/" + strings.Replace(image, ":", "-", 1)
	waitForText(t, url+"/channels/stable/1.31/app.yaml", relocated)

	sh.Run("crane", "pull", "--format", "oci", relocated, "by-crane").OK()
	sh.Run("skopeo", "--insecure-policy", "copy", "--all", "--preserve-digests", "--src-tls-verify=false", "docker://"+relocated, "oci:by-skopeo:app").OK()
	for _, dir := range []string{"by-crane", "by-skopeo"} {
		sh.Run("jq", "-r", ".manifests[0].digest", dir+"/index.json").OK().Prints(want.String())
	}
	// This is how containerd asks a mirror.
	sh.Run("curl", "-fsSI", url+"/v2/team/app/manifests/1.0?ns="+upstream.Host).OK().Prints(want.String())

	// A server hands the whole mirror on, images included.
	sh.Ctl("mirror", url, "inner", "--images")
	inner, _ := sh.Serve("inner")
	sh.Run("crane", "digest", strings.Replace(relocated, addr, strings.TrimPrefix(inner, "http://"), 1)).OK().Prints(want.String())
}
