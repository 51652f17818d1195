package catalog

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"bundlectl.dev/internal/base/testenv"
)

const ecrRegistry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"

// startClouds stands in for both clouds' token services. The first password
// that it gives is about to expire, and the later ones last an hour.
func startClouds(t *testing.T, env ...string) (issued *atomic.Int32) {
	issued = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := issued.Add(1)
		seconds := int64(60 + 3600*(n-1))
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/token" {
			_, _ = fmt.Fprintf(w, `{"access_token":"password-%d","token_type":"Bearer","expires_in":%d}`, n, seconds)
			return
		}
		if signed := r.Header.Get("Authorization"); !strings.Contains(signed, "/eu-west-1/ecr/") {
			t.Errorf("the request is not for the registry's region: %s", signed)
		}
		token := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "AWS:password-%d", n))
		_, _ = fmt.Fprintf(w, `{"authorizationData":[{"authorizationToken":%q,"expiresAt":%d}]}`, token, time.Now().Unix()+seconds)
	}))
	t.Cleanup(server.Close)
	google := testenv.WriteFile(t, filepath.Join(t.TempDir(), "google.json"),
		fmt.Sprintf(`{"type":"authorized_user","client_id":"a","client_secret":"b","refresh_token":"c","token_uri":%q}`, server.URL+"/token"))
	testenv.Isolate(t, append([]string{"AWS_ENDPOINT_URL=" + server.URL, "GOOGLE_APPLICATION_CREDENTIALS=" + google}, env...)...)
	return issued
}

// resolve looks credentials up, which sends nothing to the host.
func resolve(t *testing.T, host string) func() string {
	t.Helper()
	registry, err := name.NewRegistry(host)
	if err != nil {
		t.Fatal(err)
	}
	opts, err := Options{}.Registry()
	if err != nil {
		t.Fatal(err)
	}
	auth, err := authn.Resolve(t.Context(), opts.Keychain, registry)
	if err != nil {
		t.Fatal(err)
	}
	return func() string {
		config, err := authn.Authorization(t.Context(), auth)
		if err != nil {
			t.Fatal(err)
		}
		return config.Username + ":" + config.Password
	}
}

func TestCloudPasswordsAreRenewedBeforeTheyExpire(t *testing.T) {
	for host, user := range map[string]string{
		ecrRegistry: "AWS", "123456789012.dkr-ecr.eu-west-1.on.aws": "AWS",
		"europe-west1-docker.pkg.dev": "oauth2accesstoken", "eu.gcr.io": "oauth2accesstoken",
	} {
		issued := startClouds(t)
		login := resolve(t, host)
		if got := login() + " " + login(); got != user+":password-2 "+user+":password-2" || issued.Load() != 2 {
			t.Errorf("%s: got %s after %d exchanges, want the second password twice", host, got, issued.Load())
		}
	}
}

func TestNoCloudIsAskedForOtherHostsOrAfterADockerLogin(t *testing.T) {
	issued := startClouds(t, testenv.DockerLogin(t, ecrRegistry, "user", "typed"))
	for host, want := range map[string]string{
		ecrRegistry: "user:typed", "registry.example": ":", ecrRegistry + ".example": ":", "gcr.io.example": ":", "notgcr.io": ":",
	} {
		if got := resolve(t, host)(); got != want || issued.Load() != 0 {
			t.Errorf("%s: got %s after %d exchanges, want %s after none", host, got, issued.Load(), want)
		}
	}
}

func TestGoogleRegistriesAreReadAnonymouslyWithNoCredentials(t *testing.T) {
	startClouds(t, "GOOGLE_APPLICATION_CREDENTIALS="+filepath.Join(t.TempDir(), "absent.json"))
	if got := resolve(t, "gcr.io")(); got != ":" {
		t.Errorf("got %s", got)
	}
}

func TestOpenRefuses(t *testing.T) {
	testenv.Isolate(t)
	for address, phrase := range map[string]string{
		"site.tar": "can only be a mirror", "git+file:///repo": "can only be a mirror", "site.tar.gz": "must be a plain .tar",
		"http://127.0.0.1:1": "read-only", "ftp://host": "cannot be at ftp://", "": "is empty",
		"oci://user:hunter2/x@127.0.0.1:1/addons": "docker login",
	} {
		if _, err := Open(t.Context(), address, Options{Use: Publish}); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", address, err, phrase)
		}
	}
}
