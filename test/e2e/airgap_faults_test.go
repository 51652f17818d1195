package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/fakegcs"
)

func TestSixteenPushesAndCollectionsToABucketLoseNothing(t *testing.T) {
	gcs := fakegcs.Start(t)
	s3, _ := testenv.StartMinIO(t).Bucket(t)
	gs, _ := gcs.Bucket()
	sh := testenv.NewShell(t, gcs.Env)
	var sources []string
	for i := range 16 {
		sources = append(sources, sh.Addon(fmt.Sprint("app", i), "1.0.0"))
	}
	for _, catalog := range []string{s3, gs} {
		collections := make([]testenv.Result, 3)
		sh.Ctl("push", sh.Addon("first", "1.0.0"), catalog, "--channel", "alpha")
		var collector sync.WaitGroup
		collector.Go(func() {
			for i := range collections {
				collections[i] = sh.Run("bundlectl", "gc", catalog)
			}
		})
		won := pushAtOnce(t, sh, catalog, sources)
		collector.Wait()
		for _, r := range collections {
			r.OK()
		}
		if len(won) != len(sources) {
			t.Errorf("%s: only %v succeeded", catalog, won)
		}
		sh.Ctl("verify", catalog).Prints("sound origin: 17 bundles", "stable: sequence 16")
	}
}

// The program gets SIGKILL at a request to its source, wherever its writes then are.
func TestAKilledMirrorIsResumedAtOnce(t *testing.T) {
	registry := testenv.StartRegistry(t)
	proxy := testenv.StartProxy(t, registry.Host)
	sh, origin := testenv.NewShell(t), "oci://"+proxy.Host+"/addons"
	args := []string{"push", "--channel", "stable"}
	for i := range 4 {
		args = append(args, sh.Addon(fmt.Sprint("app", i), "1.0.0", `kubernetes: "1.31"`))
	}
	sh.Ctl(append(args, origin)...)
	for _, at := range []int32{6, 12, 15, 19} {
		for _, to := range []string{fmt.Sprint("site", at), fmt.Sprint("site", at, ".tar"), fmt.Sprint("oci://", registry.Host, "/site", at)} {
			cmd := sh.Command("bundlectl", "mirror", origin, to, "--views", "kops")
			var seen atomic.Int32
			started := make(chan struct{})
			proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if <-started; seen.Add(1) == at {
					_ = cmd.Process.Kill()
				}
				next.ServeHTTP(w, r)
			})
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			close(started)
			if err := cmd.Wait(); err == nil {
				t.Fatalf("the run ended after %d requests, before it was killed at %d", seen.Load(), at)
			}
			proxy.Intercept(nil)
			sh.Run("bundlectl", "render", "app0", "--catalog", to, "--kubernetes", "1.31").Fails(1) // no head yet
			if again := sh.Ctl("mirror", origin, to, "--views", "kops").Prints("Mirrored"); strings.Contains(again.Stderr, "waiting") {
				t.Errorf("the lease of a killed run was waited for: %v", again)
			}
			sh.Ctl("verify", to).Prints("4 bundles")
		}
	}
}

func TestAFullDiskLeavesEveryFileWhole(t *testing.T) {
	sh := testenv.NewShell(t)
	sh.Ctl("push", sh.Addon("app", "1.0.0", `kubernetes: "1.31"`), "origin", "--channel", "stable")
	sh.Ctl("mirror", "origin", "site", "--views", "channels")
	sh.Ctl("mirror", "origin", "site.tar")
	large, noise := sh.Addon("app", "2.0.0", `kubernetes: "1.31"`), make([]byte, 300<<10)
	_, _ = rand.Read(noise)
	testenv.WriteFile(t, large+"/noise.yaml", fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: noise}, data: {noise: x%x}}", noise))
	sh.Ctl("push", large, "origin", "--channel", "stable")
	for _, to := range []string{"site", "site.tar"} {
		// A limit on the size of files fails a write half way, as a full disk does.
		sh.Run("sh", "-c", `ulimit -f 200; exec "$0" mirror origin "$1" --views channels`, testenv.Program(t, "bundlectl"), to).
			Fails(1, "to "+to, "file too large")
		sh.Ctl("render", "app", "--catalog", to, "--kubernetes", "1.31").Prints("app 1.0.0")
		sh.Ctl("mirror", "origin", to, "--views", "channels")
		sh.Ctl("verify", to).Prints("2 bundles")
	}

	whole := testenv.ReadFile(t, sh.Path("site.tar"))
	sh.Write("cut.tar", whole[:len(whole)-2000])
	sh.Run("bundlectl", "mirror", "cut.tar", "new").Fails(4, "cut.tar", "truncated")
	if _, err := os.Stat(sh.Path("new")); err == nil {
		t.Error("a truncated archive made a destination")
	}
}
