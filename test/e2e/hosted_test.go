package e2e

import (
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/hosted"
)

func TestDoctorsAdviceGetsAPushIntoARegistryThatTakesOnlyImages(t *testing.T) {
	server := httptest.NewServer(hosted.New(hosted.OnlyImages(), hosted.NoDeletes()))
	defer server.Close()
	sh, address := testenv.NewShell(t), "oci://"+server.Listener.Addr().String()+"/addons"
	sh.Ctl("doctor", address).Prints("can be an origin or a mirror", "--standard-config-type", "Left behind")

	sh.Write("app.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: app}}\n")
	push := []string{"push", "app.yaml", address, "--name", "app", "--channel", "stable", "--version"}
	sh.Run("bundlectl", append(push, "1.0.0")...).Fails(1, "--standard-config-type")
	for _, version := range []string{"1.0.0", "2.0.0"} {
		sh.Ctl(append(push, version, "--standard-config-type")...)
	}
	sh.Ctl("channel", "yank", "stable", "app@2.0.0", "--reason", "bad", "--catalog", address)
	sh.Ctl("resolve", "app", "--kubernetes", "1.31", "--catalog", address).Prints("1.0.0")
	sh.Ctl("verify", address)
}

func TestTheStandardConfigTypeHoldsForEveryManifest(t *testing.T) {
	server := httptest.NewServer(hosted.New())
	defer server.Close()
	sh, place := testenv.NewShell(t), server.Listener.Addr().String()+"/addons"
	sh.Write("app.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: app}}\n")
	sh.Ctl("push", "app.yaml", "oci://"+place, "--name", "app", "--version", "1.0.0", "--channel", "stable", "--standard-config-type")
	sh.Ctl("channel", "yank", "stable", "app@1.0.0", "--reason", "bad", "--catalog", "oci://"+place)
	sh.Run("crane", "validate", "--remote", place+"/app:1.0.0").OK()
	for tag := range strings.FieldsSeq(sh.Run("crane", "ls", place+"/bundlectl-channels").OK().Stdout) {
		manifest := sh.Run("crane", "manifest", place+"/bundlectl-channels:"+tag).OK().Stdout
		if strings.Contains(manifest, `"mediaType":"application/vnd.bundlectl`) {
			t.Errorf("%s is %s", tag, manifest)
		}
	}
}

func TestASilentBucketEndsInAnErrorThatNamesTheSetting(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0") // the kernel accepts for it
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	sh, address := testenv.NewShell(t), "s3://bkt?endpoint=http://"+silent.Addr().String()
	result := sh.Run("bundlectl", "doctor", address, "--idle-timeout", "200ms")
	result.Fails(1, "no progress for 200ms", "--idle-timeout")
	if !strings.Contains(result.Stdout, "neither an origin nor a mirror") {
		t.Errorf("it printed %s", result.Stdout)
	}
	sh.Run("bundlectl", "doctor", address, "--idle-timeout", "30").Fails(2, "want a duration")
}
