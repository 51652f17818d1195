package bench

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

const fleetSize = 100_000

// pollScript has wrk send one cluster id after another. Its arguments are the
// first id and the number of ids.
const pollScript = `
local id, count, before, after
function init(args)
  id, count = tonumber(args[1]), tonumber(args[2])
  before, after = wrk.format(nil, wrk.path .. "?cluster=cluster-@"):match("^(.-)@(.*)$")
end
function request()
  id = (id + 1) % count
  return before .. id .. after
end
`

// BenchmarkServeFleet has each cluster send its own id over TLS, during a 10% rollout.
func BenchmarkServeFleet(b *testing.B) {
	sh := testenv.NewShell(b, "GOMAXPROCS=1")
	for _, release := range []struct{ version, percent string }{{"1.0.0", "100"}, {"2.0.0", "10"}} {
		source := sh.Addon("app", release.version)
		testenv.WriteFile(b, source+"/padding.yaml",
			fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: padding}\ndata: {text: x%016000d}\n", 0))
		sh.Ctl("push", source, "catalog", "--channel", "stable", "--percent", release.percent)
	}
	ca := testenv.NewCA(b)
	cert, key := ca.Issue(b, "server")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(testenv.ReadFile(b, ca.File)))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	get := func(url string) (body string, ok bool) {
		resp, err := client.Get(url)
		if err != nil {
			return "", false
		}
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		return string(data), err == nil && resp.StatusCode == http.StatusOK
	}

	const path = "/channels/stable/v1.31.4-eks-2d5f260/app.yaml"
	addr := testenv.FreeAddr(b)
	ours := "https://" + addr + path
	server := sh.Command("bundle-server", "--catalog", "catalog", "--listen", addr, "--tls-cert", cert, "--tls-key", key)
	testenv.Start(b, server, func() bool {
		_, ok := get(ours)
		return ok
	})
	manifest, _ := get(ours)
	inRollout := 0
	for id := range 200 {
		if body, ok := get(ours + "?cluster=cluster-" + strconv.Itoa(id)); ok && body != manifest {
			inRollout++
		}
	}
	if len(manifest) < 16000 || inRollout < 10 || inRollout > 30 {
		b.Fatalf("the manifest has %d bytes, and %d of 200 clusters get the new one", len(manifest), inRollout)
	}
	sh.Write("www"+path, manifest)
	nginx := testenv.StartNginxTLS(b, sh.Path("www"), cert, key) + path

	script := sh.Write("poll.lua", pollScript)
	poll := func(url string, ids int) func(int) cost {
		return func(round int) cost {
			first := strconv.Itoa(round * ids / 10) // the rounds cover every id at any rate above 10,000 a second
			return cost{seconds: 1 / wrk(b, sh, "--script", script, url, "--", first, strconv.Itoa(ids))}
		}
	}
	c := compare(11, poll(ours, fleetSize), poll(nginx, fleetSize), poll(ours, 1))
	const work = "serve 16 KB over TLS to 100,000 cluster ids in a 10% rollout"
	perSecond := func(i int) string { return fmt.Sprintf("%.0f/s", 1/c[i].seconds) }
	row(work, "nginx", perSecond(0), perSecond(1), c[1].seconds/c[0].seconds, 0.85)
	row(work, "one URL", perSecond(0), perSecond(2), c[2].seconds/c[0].seconds, 0.9)
}
