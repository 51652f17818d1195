package testenv

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
)

// Registry is a running copy of the CNCF distribution registry.
type Registry struct {
	*Process
	// Host is its address, such as 127.0.0.1:15000.
	Host string
	// Config is its configuration file, which `garbage-collect` needs too.
	Config string
	// Login is an environment entry that gives Docker clients the password.
	Login string
}

// StartRegistry starts a registry that anyone may use.
func StartRegistry(t testing.TB) *Registry {
	t.Helper()
	return startRegistry(t, "", http.StatusOK)
}

// StartPrivateRegistry starts a registry that needs a password.
func StartPrivateRegistry(t testing.TB) *Registry {
	t.Helper()
	passwords := filepath.Join(t.TempDir(), "htpasswd")
	if out, err := exec.Command(Tool(t, "htpasswd"), "-BbcC", "4", passwords, "user", "open-sesame").CombinedOutput(); err != nil {
		t.Fatalf("htpasswd: %v\n%s", err, out)
	}
	r := startRegistry(t, fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}", passwords), http.StatusUnauthorized)
	r.Login = DockerLogin(t, r.Host, "user", "open-sesame")
	return r
}

// DockerLogin returns an environment entry that stands for `docker login`.
func DockerLogin(t testing.TB, host, user, password string) string {
	t.Helper()
	dir := t.TempDir()
	auth := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	WriteFile(t, filepath.Join(dir, "config.json"), fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, host, auth))
	return "DOCKER_CONFIG=" + dir
}

func startRegistry(t testing.TB, auth string, ready int) *Registry {
	t.Helper()
	tool, dir := Tool(t, "docker-registry"), t.TempDir()
	r := &Registry{Host: FreeAddr(t)}
	r.Config = WriteFile(t, filepath.Join(dir, "registry.yml"), fmt.Sprintf(`version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}
http: {addr: %q}
%s
`, filepath.Join(dir, "data"), r.Host, auth))
	r.Process = Start(t, exec.Command(tool, "serve", r.Config), Answers("http://"+r.Host+"/v2/", ready))
	return r
}
