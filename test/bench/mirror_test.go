package bench

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
)

// distant returns an address at which each request reaches host 20 ms late.
func distant(b *testing.B, host string) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: host})
	proxy.Transport, proxy.ErrorLog = &http.Transport{MaxIdleConnsPerHost: 256}, log.New(io.Discard, "", 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(20 * time.Millisecond)
		proxy.ServeHTTP(w, r)
	}))
	b.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// processorSeconds is how long the registries have computed so far.
func processorSeconds(b *testing.B, registries ...*testenv.Registry) (total float64) {
	for _, r := range registries {
		fields := strings.Fields(testenv.ReadFile(b, fmt.Sprintf("/proc/%d/stat", r.Cmd.Process.Pid)))
		for _, field := range fields[13:15] { // user and system time, in hundredths
			ticks, err := strconv.ParseFloat(field, 64)
			check(b, err)
			total += ticks / 100
		}
	}
	return total
}

func BenchmarkMirror(b *testing.B) {
	const addons, versions = 50, 4
	source, sh := testenv.StartRegistry(b), testenv.NewShell(b)
	push := []string{"push", "--channel", "stable"}
	for i := range addons * versions {
		push = append(push, sh.Addon(addonName(i/versions), fmt.Sprintf("1.%d.0", i%versions)))
	}
	sh.Ctl(append(push, "oci://"+source.Host+"/addons")...)
	from := distant(b, source.Host) + "/addons"

	// Crane needs one command for each add-on. oras and skopeo take several times as long.
	forEach := func(n int, run func(i int) cost) (total cost) {
		for i := range n {
			total.seconds += run(i).seconds
		}
		return total
	}
	type contender struct {
		name        string
		copyTo      func(to string) cost
		first, idle cost
	}
	all := []*contender{
		{name: "ours", copyTo: func(to string) cost { return measure(sh, "bundlectl", "mirror", "oci://"+from, "oci://"+to) }},
		{name: "`crane copy`", copyTo: func(to string) cost {
			return forEach(addons, func(i int) cost {
				return measure(sh, "crane", "copy", "--all-tags", from+"/"+addonName(i), to+"/"+addonName(i))
			})
		}},
	}
	for _, c := range all {
		target := testenv.StartRegistry(b)
		to := distant(b, target.Host) + "/addons"
		before := processorSeconds(b, source, target)
		c.first = c.copyTo(to)
		busy := processorSeconds(b, source, target) - before
		sh.Run("crane", "ls", to+"/"+addonName(addons-1)).OK().Prints(fmt.Sprintf("1.%d.0", versions-1))
		if c.idle = c.copyTo(to); c.idle.seconds < 1 { // too short to take one reading
			c.idle = compare(11, func(int) cost { return c.copyTo(to) })[0]
		}
		b.Logf("%s: %s, with %.1f s of processor time in the registries; %s with nothing to do", c.name, c.first.time(), busy, c.idle.time())
		target.Stop()
	}
	ours, crane := all[0], all[1]
	row("`mirror` 200 bundles", crane.name, ours.first.time(), crane.first.time(), crane.first.seconds/ours.first.seconds, 5)
	row("`mirror` with nothing to do", crane.name, ours.idle.time(), crane.idle.time(), crane.idle.seconds/ours.idle.seconds, 100)
}
