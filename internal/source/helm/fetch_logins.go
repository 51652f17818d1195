package helm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"go.yaml.in/yaml/v3"
)

// settingPaths remembers helm's answers for an environment, since one push may
// fetch many charts, and helm takes as long to start as a chart takes to fetch.
var settingPaths sync.Map

// readSetting returns the file that a setting of helm names, or nothing where
// there is no helm or no such file.
func readSetting(ctx context.Context, setting string) (path string, data []byte, err error) {
	ask, _ := settingPaths.LoadOrStore(setting+"\x00"+strings.Join(os.Environ(), "\x00"), sync.OnceValue(func() string {
		out, _ := exec.CommandContext(context.WithoutCancel(ctx), "helm", "env", setting).Output()
		return strings.TrimSpace(string(out))
	}))
	path = ask.(func() string)()
	if data, err = os.ReadFile(path); errors.Is(err, fs.ErrNotExist) {
		return path, nil, nil
	}
	return path, data, err
}

// addedRepo is what `helm repo add` stored.
type addedRepo struct {
	Name               string `yaml:"name"`
	URL                string `yaml:"url"`
	Username           string `yaml:"username"`
	Password           string `yaml:"password"`
	CAFile             string `yaml:"caFile"`
	CertFile           string `yaml:"certFile"`
	KeyFile            string `yaml:"keyFile"`
	PassCredentialsAll bool   `yaml:"pass_credentials_all"`
}

func addedRepository(ctx context.Context, address string) (addedRepo, error) {
	path, data, err := readSetting(ctx, "HELM_REPOSITORY_CONFIG")
	if err != nil {
		return addedRepo{}, err
	}
	var file struct{ Repositories []addedRepo }
	if yaml.Unmarshal(data, &file) != nil { // its error could quote a password
		return addedRepo{}, fmt.Errorf("%s is not a list of helm's repositories", path)
	}
	for _, repo := range file.Repositories {
		if strings.TrimSuffix(repo.URL, "/") == strings.TrimSuffix(address, "/") {
			return repo, nil
		}
	}
	return addedRepo{}, nil
}

// registryLogins holds what `helm registry login` stored, in its file or in the
// credential store that the file names.
type registryLogins struct{ ctx context.Context }

func (l registryLogins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	path, data, err := readSetting(l.ctx, "HELM_REGISTRY_CONFIG")
	if err != nil || len(data) == 0 {
		return authn.Anonymous, err
	}
	file, err := config.LoadFromReader(strings.NewReader(string(data)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	key := target.RegistryStr()
	if key == "index.docker.io" {
		key = authn.DefaultAuthKey
	}
	login, err := file.GetAuthConfig(key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	found := authn.AuthConfig{
		Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken,
		RegistryToken: login.RegistryToken,
	}
	if found == (authn.AuthConfig{}) {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(found), nil
}
