package e2e

import (
	"net/http"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func TestAServerOfOneChannelIsASoundMirrorOfThatAlone(t *testing.T) {
	sh := testenv.NewShell(t)
	sh.Ctl("push", sh.Addon("dns", "1.0.0"), sh.Addon("dns", "1.1.0"), "catalog", "--channel", "stable")
	sh.Ctl("push", sh.Addon("embargoed", "9.0.0"), "catalog", "--channel", "internal")
	sh.Ctl("mirror", "catalog", "site")
	for _, catalog := range []string{"catalog", "site"} {
		server, _ := sh.Serve(catalog, "--channel", "stable")
		for _, path := range []string{"/packages/embargoed/9.0.0/manifest.yaml", "/v2/embargoed/tags/list", "/channels/internal/head.json"} {
			if status, _ := testenv.Get(t, server+path); status != http.StatusNotFound {
				t.Errorf("over %s, %s gave %d", catalog, path, status)
			}
		}
		if _, receipt := testenv.Get(t, server+"/mirror.json"); strings.Contains(receipt, "embargoed") {
			t.Errorf("over %s, the receipt is %s", catalog, receipt)
		}
		sh.Ctl("verify", server)
		sh.Ctl("mirror", server, catalog+"-copy", "--views", "none")
		sh.Ctl("verify", catalog+"-copy").Prints("2 bundles")
	}
}
