package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

func waitForText(t *testing.T, url, phrase string) {
	t.Helper()
	testenv.Eventually(t, url+" to say "+phrase, func() bool {
		_, body := testenv.Get(t, url)
		return strings.Contains(body, phrase)
	})
}

func TestAServerWithTLSCertificatesAndCredentials(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Ctl("push", sh.Addon("app", "1.0.0"), "catalog", "--channel", "stable")
	install := func(ca *testenv.CA) {
		cert, key := ca.Issue(t, "server")
		sh.Write("etc/tls.crt", testenv.ReadFile(t, cert))
		sh.Write("etc/tls.key", testenv.ReadFile(t, key))
	}
	serverCA, clientCA, addr := testenv.NewCA(t), testenv.NewCA(t), testenv.FreeAddr(t)
	install(serverCA)
	const token = "a-token-for-the-fleet"
	sh.Write("etc/credentials", token+"\nalice:open-sesame\n")
	config := sh.Write("etc/server.yaml", fmt.Sprintf(`apiVersion: bundlectl.dev/v1
kind: ServerConfig
catalog: ../catalog
listen: %s
logLevel: debug
logFormat: json
credentials: credentials
tls: {cert: tls.crt, key: tls.key, clientCA: %q}
`, addr, clientCA.File))
	url := "https://" + addr
	probe := func(ca *testenv.CA) func() bool { // as the kubelet does, with no credentials
		return func() bool { return sh.Run("curl", "-fsS", "--cacert", ca.File, url+"/readyz").Code == 0 }
	}
	server := testenv.Start(t, sh.Command("bundle-server", "--config", config), probe(serverCA))

	cert, key := clientCA.Issue(t, "cluster")
	strangerCert, strangerKey := testenv.NewCA(t).Issue(t, "stranger")
	render := func(args ...string) testenv.Result {
		return sh.Run("bundlectl", append([]string{"render", "app", "--kubernetes", "1.31", "--catalog", url, "--ca-file", serverCA.File}, args...)...)
	}
	bearer, basic := sh.Write("token", token), sh.Write("login", "alice:open-sesame")
	render("--client-cert", cert, "--client-key", key, "--credentials-file", bearer).OK().Prints("app 1.0.0")
	render("--client-cert", cert, "--client-key", key, "--credentials-file", basic).OK().Prints("app 1.0.0")
	render("--client-cert", cert, "--client-key", key).Fails(1, "credentials")
	render("--credentials-file", bearer).Fails(1, "client certificate")
	render("--client-cert", strangerCert, "--client-key", strangerKey, "--credentials-file", bearer).Fails(1)

	c, err := client.New(url, client.Options{CAFile: serverCA.File, CertFile: cert, KeyFile: key, Token: token})
	if err == nil {
		_, err = c.Channel(t.Context(), channel.Default)
	}
	if err != nil {
		t.Error(err)
	}
	edge, _ := sh.Serve(url, "--upstream-ca-file", serverCA.File, "--upstream-client-cert", cert, "--upstream-client-key", key, "--upstream-credentials-file", bearer)
	waitForText(t, edge+"/channels/stable/1.31/app.yaml", "app 1.0.0")

	renewed := testenv.NewCA(t)
	install(renewed)
	testenv.Eventually(t, "the new certificate", probe(renewed))
	if log := server.Log(); !strings.Contains(log, `"path":"/channels/stable/head.json"`) || strings.Contains(log, token) || strings.Contains(log, "open-sesame") {
		t.Errorf("the log lacks requests or holds a secret:\n%s", log)
	}
}

func TestAServerLimitsHeaders(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Ctl("push", sh.Addon("app", "1.0.0"), "catalog", "--channel", "stable")
	url, _ := sh.Serve("catalog")
	for size, status := range map[int]string{15 << 10: "200", 17 << 10: "431"} {
		sh.Run("curl", "-s", "-o", os.DevNull, "-w", "%{http_code}", "-H", "X-Padding: "+strings.Repeat("x", size), url+"/catalog.json").Prints(status)
	}
}

func TestAServerFinishesItsRequestsWhenToldToStop(t *testing.T) {
	t.Parallel()
	sh := testenv.NewShell(t)
	sh.Ctl("push", sh.Addon("app", "1.0.0"), "catalog", "--channel", "stable")
	sh.Ctl("push", sh.Addon("slow", "1.0.0"), "catalog")
	asked, release := make(chan struct{}), make(chan struct{})
	files := http.FileServer(http.Dir(sh.Path("catalog")))
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/packages/slow/") {
			close(asked)
			<-release
		}
		files.ServeHTTP(w, r)
	}))
	defer host.Close()
	url, server := sh.Serve(host.URL)

	answer := make(chan string)
	go func() {
		defer close(answer)
		if resp, err := http.Get(url + "/packages/slow/1.0.0/manifest.yaml"); err == nil {
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			answer <- string(body)
		}
	}()
	<-asked
	if err := server.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the port to close", func() bool { return !testenv.Answers(url+"/healthz", http.StatusOK)() })
	close(release)
	if body := <-answer; !strings.Contains(body, "slow 1.0.0") {
		t.Errorf("the request in flight got %q", body)
	}
}

func TestAServerOverARegistryThatGoesAway(t *testing.T) {
	t.Parallel()
	registry := testenv.StartPrivateRegistry(t)
	sh := testenv.NewShell(t, registry.Login)
	catalog := "oci://" + registry.Host + "/addons"
	sh.Ctl("push", sh.Addon("app", "1.0.0"), catalog, "--channel", "stable")
	sh.Ctl("push", sh.Addon("loose", "1.0.0"), catalog)
	url, _ := sh.Serve(catalog, "--refresh", "100ms")

	// Only the client's hint tells the server which repository holds these blobs.
	sh.Ctl("pull", "loose@1.0.0", "--catalog", url)
	sh.Ctl("push", sh.Addon("app", "2.0.0"), catalog, "--channel", "stable")
	waitForText(t, url+"/channels/stable/1.31/app.json", "2.0.0")
	registry.Stop()
	waitForText(t, url+"/metrics", `bundle_server_channel_failing{channel="stable",reason="unavailable"} 1`)
	sh.Ctl("render", "app", "--kubernetes", "1.31", "--catalog", url).Prints("app 2.0.0")
}
