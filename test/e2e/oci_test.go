package e2e

import (
	"os"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
)

// pullWithEachClient requires that every client finds the release in an artifact.
func pullWithEachClient(t *testing.T, sh *testenv.Shell, ref, release string) {
	t.Helper()
	for client, pull := range map[string]func(dir string){
		"flux": func(dir string) {
			sh.Run("flux", "pull", "artifact", "oci://"+ref, "--output", dir, "--insecure-registry").OK()
		},
		"oras": func(dir string) { sh.Run("oras", "pull", "--plain-http", ref, "--output", dir).OK() },
		"crane": func(dir string) {
			sh.Run("crane", "export", ref, dir+"/files.tar").OK()
			sh.Run("tar", "-xf", dir+"/files.tar", "-C", dir).OK()
		},
		"skopeo": func(dir string) {
			sh.Run("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "docker://"+ref, "dir:"+dir+"/copy").OK()
			layer := sh.Run("jq", "-j", ".layers[0].digest[7:]", dir+"/copy/manifest.json").OK().Stdout
			sh.Run("tar", "-xzf", dir+"/copy/"+layer, "-C", dir).OK()
		},
	} {
		dir := t.TempDir()
		pull(dir)
		if got, err := os.ReadFile(dir + "/manifest.yaml"); !strings.Contains(string(got), release) {
			t.Errorf("%s got %q, %v; want %s", client, got, err, release)
		}
	}
}

func TestOCIClientsFollowAChannelThroughTheServer(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"directory", "MinIO"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			sh, catalog := testenv.NewShell(t), "catalog"
			if store == "MinIO" {
				catalog, _ = testenv.StartMinIO(t).Bucket(t)
			}
			sh.Ctl("push", sh.Addon("app", "1.0.0"), catalog, "--channel", "stable")
			sh.Ctl("push", sh.Addon("app", "2.0.0", `kubernetes: ">=1.31"`), catalog, "--channel", "alpha")
			url, _ := sh.Serve(catalog, "--refresh", "100ms")
			repo := strings.TrimPrefix(url, "http://") + "/app"
			pullWithEachClient(t, sh, repo+":stable-1.31", "app 1.0.0")

			sh.Ctl("channel", "promote", "alpha", "stable", "app", "--catalog", catalog)
			waitForText(t, url+"/channels/stable/1.31/app.json", "2.0.0")
			pullWithEachClient(t, sh, repo+":stable-1.31", "app 2.0.0")

			var older channel.Resolution
			sh.Ctl("resolve", "app", "--catalog", catalog, "--kubernetes", "1.30", "-o", "json").JSON(&older)
			sh.Run("crane", "digest", repo+":stable-1.30").OK().Prints(string(older.Addons[0].Digest))
			sh.Run("crane", "ls", repo).OK().Prints("1.0.0\n2.0.0\nalpha-1.31\n", "stable-1.30\n")
			sh.Run("crane", "tag", repo+":1.0.0", "latest").Fails(1, "UNSUPPORTED", "read-only")
		})
	}
}

func TestOCIClientsSignIn(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Ctl("push", sh.Addon("app", "1.0.0"), "catalog", "--channel", "stable")
	url, _ := sh.Serve("catalog", "--credentials", sh.Write("credentials", "a-token-for-the-fleet\n"))
	host := strings.TrimPrefix(url, "http://")
	sh.Run("crane", "digest", host+"/app:stable-1.31").Fails(1, "UNAUTHORIZED")
	sh.Env = append(sh.Env, testenv.DockerLogin(t, host, "anyone", "a-token-for-the-fleet"))
	pullWithEachClient(t, sh, host+"/app:stable-1.31", "app 1.0.0")
}
