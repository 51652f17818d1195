package consumers

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
)

func TestOCIDistributionConformanceOfPulls(t *testing.T) {
	t.Parallel()
	suite := filepath.Join(t.TempDir(), "conformance")
	if out, err := exec.Command("go", "build", "-o", suite, "github.com/opencontainers/distribution-spec/conformance").CombinedOutput(); err != nil {
		t.Fatalf("build the suite: %v\n%s", err, out)
	}
	sh := testenv.NewShell(t)
	sh.Ctl("push", sh.Addon("app", "1.0.0"), sh.Addon("app", "2.0.0+2"), "catalog", "--channel", "stable")
	url, _ := sh.Serve("catalog")
	var resolved channel.Resolution
	sh.Run("curl", "-fsS", url+"/channels/stable/1.31/app.json").OK().JSON(&resolved)
	subject := string(resolved.Addons[0].Digest)
	var manifest ocispec.Manifest
	sh.Run("curl", "-fsS", url+"/v2/app/manifests/"+subject).OK().JSON(&manifest)

	env := append(sh.Env,
		"OCI_REGISTRY="+strings.TrimPrefix(url, "http://"), "OCI_TLS=disabled", "OCI_REPO1=app", "OCI_REPO2=app",
		"OCI_API_PUSH=false", "OCI_API_BLOBS_DELETE=false", "OCI_API_MANIFESTS_DELETE=false", "OCI_API_TAGS_DELETE=false",
		"OCI_RO_DATA_TAGS=1.0.0 2.0.0_2 stable-1.31",
		"OCI_RO_DATA_MANIFESTS="+subject, "OCI_RO_DATA_REFERRERS="+subject,
		"OCI_RO_DATA_BLOBS="+string(manifest.Config.Digest)+" "+string(manifest.Layers[0].Digest),
	)
	// These are the suite's branches that need no push. They are run one by one
	// because it panics while writing its report once it has skipped another.
	// Each names what must pass, as the suite also ends well having tested nothing.
	for branch, cases := range map[string][]string{
		"ping":             {""},
		"empty":            {"/tag list", "/referrers"},
		"missing-manifest": {"/by-digest", "/by-tag"},
		"read-only": {
			"/tag-list", "/referrers", "/head/manifest-head-by-tag", "/head/manifest-head-by-digest", "/head/blob-head",
			"/pull/manifest-by-tag", "/pull/manifest-by-digest", "/pull/blob-get",
		},
	} {
		cmd := exec.Command(suite)
		cmd.Dir, cmd.Env = sh.Dir, append(env, "OCI_FILTER_TEST=OCI Conformance Test/"+branch)
		out, err := cmd.CombinedOutput()
		for _, name := range cases {
			if err != nil || !strings.Contains(string(out), "/"+branch+name+": Pass") {
				t.Fatalf("%s%s did not pass: %v\n%s", branch, name, err, out)
			}
		}
	}
}
