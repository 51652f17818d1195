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
    location = /.ready { return 204; }
  }
}
`, addr, root))
	url := "http://" + addr
	Start(t, exec.Command(tool, "-p", dir, "-e", "stderr", "-c", config), Answers(url+"/.ready", http.StatusNoContent))
	return url
}
