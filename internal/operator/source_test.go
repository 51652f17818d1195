package operator

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"

	"bundlectl.dev/internal/base/testenv"
)

func credentialsFrom(data map[string]string) (*source, error) {
	s := &source{addon: &Addon{}}
	s.addon.Spec.Catalog = "oci://registry.invalid:5000/addons"
	secret := map[string][]byte{}
	for key, value := range data {
		secret[key] = []byte(value)
	}
	return s, s.useCredentials(secret)
}

func TestRegistryCredentialsGoToTheirHostAlone(t *testing.T) {
	for _, data := range []map[string]string{
		{"username": "me", "password": "pw\n"},
		{".dockerconfigjson": `{"auths": {"https://registry.invalid:5000/v1/": {"auth": "bWU6cHc="}}}`},
	} {
		s, err := credentialsFrom(data)
		if err != nil {
			t.Fatal(err)
		}
		for host, want := range map[string]string{"registry.invalid:5000": "pw", "registry.invalid": "",
			"other.invalid:5000": ""} {
			registry, _ := name.NewRegistry(host)
			authenticator, _ := s.opts.Keychain.Resolve(registry)
			if got, err := authenticator.Authorization(); err != nil || got.Password != want {
				t.Errorf("%v gives %s the password %q (%v)", data, host, got.Password, err)
			}
		}
	}
}

func TestOtherCredentials(t *testing.T) {
	s, err := credentialsFrom(map[string]string{"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key",
		"ca.crt": "a CA"})
	if err != nil || s.opts.S3AccessKey+s.opts.S3SecretKey != "idkey" || testenv.ReadFile(t, s.opts.CAFile) != "a CA" {
		t.Errorf("got %+v, %v", s.opts, err)
	}
	s.close(t.Context())
	if _, err := os.Stat(s.opts.CAFile); err == nil {
		t.Error("the certificates stay on the disk")
	}
	for _, key := range []string{"passwd", ".dockerconfigjson"} {
		if _, err := credentialsFrom(map[string]string{key: "hunter2"}); err == nil ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a Secret with only %s gave %v", key, err)
		}
	}
}
