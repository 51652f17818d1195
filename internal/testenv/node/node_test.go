//go:build linux

package node

import (
	"io"
	"net"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

func TestAPodServesAndCannotReachOut(t *testing.T) {
	n := Start(t, Options{})
	sh := testenv.NewShell(t, n.Env())
	sh.Run("kubectl", "run", "web", "--image", Fixture, "--port=8080", "--expose", "--", "-reply=hello").OK()
	sh.Run("kubectl", "run", "job", "--image", Busybox, "--restart=Never", "--", "echo", "done").OK()
	address := sh.Run("kubectl", "get", "service/web", "-o", "jsonpath={.spec.clusterIP}").OK().Stdout
	testenv.Eventually(t, "the Service to answer", func() bool {
		resp, err := n.Client().Get("http://" + address + ":8080")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return string(body) == "hello"
	})
	testenv.Eventually(t, "the log", func() bool { return sh.Run("kubectl", "logs", "job").Stdout == "done\n" })

	outside, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer outside.Close()
	if _, err := n.dial(t.Context(), "tcp", outside.Addr().String()); err == nil {
		t.Error("the node shares the test's network")
	}
}
