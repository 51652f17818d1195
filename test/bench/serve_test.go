package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
)

// bareHandler is the least that net/http can do to serve a file from memory
// with a validator.
func bareHandler(file string) http.HandlerFunc {
	data, err := os.ReadFile(file)
	if err != nil {
		panic(err)
	}
	etag, length, contentType := []string{`"0123456789abcdef0123456789abcdef"`}, []string{strconv.Itoa(len(data))}, []string{"application/yaml"}
	return func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		if h["Etag"] = etag; r.Header.Get("If-None-Match") == etag[0] {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		h["Content-Type"], h["Content-Length"] = contentType, length
		_, _ = w.Write(data)
	}
}

func BenchmarkServe(b *testing.B) {
	// Each server gets one core's worth, as nginx's one worker does; wrk is held to the other.
	sh := testenv.NewShell(b, "GOMAXPROCS=1")
	path := "/channels/stable/v1.31.4-eks-2d5f260/" + addonName(0) + ".yaml"
	small, _ := sh.Serve(bigCatalog(b, 1))
	big, _ := sh.Serve(bigCatalog(b, 1000))
	_, manifest := testenv.Get(b, small+path)
	if len(manifest) < 16000 {
		b.Fatalf("the manifest is %d bytes long", len(manifest))
	}
	file := sh.Write("www"+path, manifest)
	nginx := testenv.StartNginx(b, sh.Path("www"))
	bare, cmd := testenv.FreeAddr(b), exec.Command(os.Args[0])
	cmd.Env = append(sh.Env, "BENCH_BARE_FILE="+file, "BENCH_BARE_LISTEN="+bare)
	testenv.Start(b, cmd, testenv.Answers("http://"+bare, http.StatusOK))

	for _, conditional := range []bool{false, true} {
		var contenders []func(int) cost
		for _, server := range []string{small, nginx, "http://" + bare, big} {
			contenders = append(contenders, func(int) cost { return cost{seconds: 1 / rate(b, sh, server+path, conditional)} })
		}
		c := compare(15, contenders...)
		work := map[bool]string{false: "resolve and serve 16 KB", true: "its 304"}[conditional]
		perSecond := func(i int) string { return fmt.Sprintf("%.0f/s", 1/c[i].seconds) }
		row(work, "nginx", perSecond(0), perSecond(1), c[1].seconds/c[0].seconds, 0.7)
		row(work, "bare net/http", perSecond(0), perSecond(2), c[2].seconds/c[0].seconds, 0.95)
		row(work+", 100,000 entries", "100 entries", perSecond(3), perSecond(0), c[0].seconds/c[3].seconds, 0.9)
	}
}

// rate returns the requests a second that wrk gets from url.
func rate(b *testing.B, sh *testenv.Shell, url string, conditional bool) float64 {
	args := []string{url}
	if conditional {
		request, err := http.NewRequest(http.MethodHead, url, nil)
		check(b, err)
		for _, want := range []int{http.StatusOK, http.StatusNotModified} {
			resp, err := http.DefaultClient.Do(request)
			check(b, err)
			if check(b, resp.Body.Close()); resp.StatusCode != want {
				b.Fatalf("%s: got %s, want %d", url, resp.Status, want)
			}
			request.Header.Set("If-None-Match", resp.Header.Get("ETag"))
		}
		args = append(args, "--header", "If-None-Match: "+request.Header.Get("If-None-Match"))
	}
	return wrk(b, sh, args...)
}

// wrk returns the requests a second of one run, held to one core.
func wrk(b *testing.B, sh *testenv.Shell, args ...string) float64 {
	load := []string{"--cpu-list", "0", testenv.Tool(b, "wrk"), "--threads", "1", "--connections", "32", "--duration", "1s"}
	out := sh.Run("taskset", append(load, args...)...).OK().Stdout
	m := regexp.MustCompile(`Requests/sec:\s+([\d.]+)`).FindStringSubmatch(out)
	if m == nil || strings.Contains(out, "Non-2xx") || strings.Contains(out, "Socket errors") {
		b.Fatal(out)
	}
	perSecond, err := strconv.ParseFloat(m[1], 64)
	check(b, err)
	return perSecond
}
