package testenv

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
)

// StartNginx serves a directory, which need not exist yet, as a plain static
// host would, and returns its URL.
func StartNginx(t testing.TB, root string) string {
	t.Helper()
	return startNginx(t, root, "")
}

// StartNginxTLS is like [StartNginx], with TLS 1.3 and connections that are kept
// for any number of requests, as Go's server has them.
func StartNginxTLS(t testing.TB, root, certFile, keyFile string) string {
	t.Helper()
	addr := FreeAddr(t)
	startNginx(t, root, fmt.Sprintf(`listen %s ssl;
    ssl_certificate %q;
    ssl_certificate_key %q;
    ssl_protocols TLSv1.3;
    ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
    keepalive_requests 1000000;`, addr, certFile, keyFile))
	return "https://" + addr
}

func startNginx(t testing.TB, root, directives string) string {
	t.Helper()
	tool, dir, addr := Tool(t, "nginx"), t.TempDir(), FreeAddr(t)
	// With no master process, the one worker stays the user who owns the files.
	config := WriteFile(t, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(`daemon off;
master_process off;
pid nginx.pid;
error_log stderr crit;
events { worker_connections 4096; }
http {
  access_log off;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  types { application/json json; application/yaml yaml; text/html html; }
  default_type application/octet-stream;
  server {
    listen %s;
    root %q;
    %s
    location = /.ready { return 204; }
  }
}
`, addr, root, directives))
	url := "http://" + addr
	Start(t, exec.Command(tool, "-p", dir, "-e", "stderr", "-c", config), Answers(url+"/.ready", http.StatusNoContent))
	return url
}
