package e2e

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// checkPeak looks at the most memory that the server has had resident.
func checkPeak(t *testing.T, pid int) {
	status := testenv.ReadFile(t, fmt.Sprintf("/proc/%d/status", pid))
	kibibytes, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1])
	if err != nil {
		t.Fatal(err)
	}
	peak := kibibytes * 1024 / 1e6
	t.Logf("the server took %d MB", peak)
	if peak > statedMB {
		t.Errorf("that is more than %d MB", statedMB)
	}
}

// statedMB is what the docs allow a server with a cache of 32 MiB.
const statedMB = 34 + 200

func serveSmall(t *testing.T, sh *testenv.Shell) (url string, pid int) {
	if runtime.GOOS != "linux" {
		t.Skip("peak memory is read from /proc")
	}
	addr := testenv.FreeAddr(t)
	cmd := sh.Command("bundle-server", "--catalog", "catalog", "--listen", addr, "--cache-size", "32MiB")
	cmd.Env = append(cmd.Env, "GOGC=", "GOMEMLIMIT=")
	testenv.Start(t, cmd, testenv.Answers("http://"+addr+"/readyz", http.StatusOK))
	return "http://" + addr, cmd.Process.Pid
}

func TestSlowClientsOnDistinctAnswersKeepTheServerWithinItsMemory(t *testing.T) {
	sh := testenv.NewShell(t)
	// Each small add-on requires one of 4 MB, so that every all.yaml is large and differs.
	big, noise := sh.Addon("big", "1.0.0"), make([]byte, 500<<10)
	for i := range 4 {
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise[:1000])
		testenv.WriteFile(t, fmt.Sprintf("%s/part%d.yaml", big, i), fmt.Sprintf(
			"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: part%d}\ndata: {text: x%s}\n", i, hex.EncodeToString(noise)))
	}
	const clients = 250
	push := []string{"push", "--channel", "stable", big}
	for i := range clients {
		push = append(push, sh.Addon(fmt.Sprint("app", i), "1.0.0", "requires: [{name: big}]"))
	}
	sh.Ctl(append(push, "catalog")...)
	url, pid := serveSmall(t, sh)

	// Each client reads its headers, and then stops until all have.
	responses := make([]*http.Response, clients)
	var wg sync.WaitGroup
	asking := make(chan struct{}, 16) // so that none waits for its turn longer than the server allows
	for i := range clients {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		asking <- struct{}{}
		wg.Go(func() {
			defer func() { <-asking }()
			_, _ = fmt.Fprintf(conn, "GET /channels/stable/1.31/app%d/all.yaml HTTP/1.1\r\nHost: h\r\n\r\n", i)
			if responses[i], err = http.ReadResponse(bufio.NewReader(conn), nil); err != nil { //nolint:bodyclose // conn is
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if t.Failed() {
		t.FailNow()
	}
	if status, _ := testenv.Get(t, url+"/channels/stable/1.31/big.yaml"); status != http.StatusOK {
		t.Errorf("a quick client got %d", status)
	}
	for i := clients - 20; i < clients; i++ {
		body, err := io.ReadAll(responses[i].Body)
		if err != nil || len(body) < 4e6 || !strings.Contains(string(body[4e6:]), fmt.Sprintf("app%d 1.0.0", i)) {
			t.Fatalf("client %d got %d and %d bytes: %v", i, responses[i].StatusCode, len(body), err)
		}
	}
	checkPeak(t, pid)
}

func TestPagesOfMillionsOfTinyValuesKeepTheServerWithinItsMemory(t *testing.T) {
	sh := testenv.NewShell(t)
	// The first is past what a page parses. The second is the costliest that is not.
	for name, shape := range map[string]struct {
		objects, items int
		item           string
	}{"huge": {4, 300_000, "%d"}, "large": {3, 30_000, "{a: %d}"}} {
		for major := 1; major <= 2; major++ {
			dir := sh.Addon(name, fmt.Sprint(major, ".0.0"))
			items := strings.Repeat(fmt.Sprintf(shape.item+",", major), shape.items)
			for i := range shape.objects {
				testenv.WriteFile(t, fmt.Sprintf("%s/%d.yaml", dir, i),
					fmt.Sprintf("apiVersion: x.example/v1\nkind: X\nmetadata: {name: x%d}\nspec: [%s]\n", i, items))
			}
			sh.Ctl("push", dir, "catalog", "--channel", "stable")
		}
	}
	url, pid := serveSmall(t, sh)
	for path, want := range map[string]string{
		"huge": "too large for this page", "huge/diff": "bundlectl diff huge@1.0.0 huge@2.0.0",
		"large": "Cluster-wide permissions", "large/diff": "4 changed",
	} {
		status, page := testenv.Get(t, url+"/ui/stable/addons/"+path)
		if status != http.StatusOK || !strings.Contains(page, want) || path == "large" && strings.Contains(page, "too large") {
			t.Errorf("%s gave %d, without %q", path, status, want)
		}
	}
	checkPeak(t, pid)
}
