package e2e

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/images"
)

// BenchmarkMirrorLayers reports the peak memory of mirroring 2 GB of layers.
// Run it with -benchtime 1x; it needs about 8 GB of disk.
func BenchmarkMirrorLayers(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("peak memory is read from /proc")
	}
	const imageCount, layerBytes = 8, 125_000_000
	upstream, sh := testenv.StartRegistry(b), testenv.NewShell(b)
	var refs []byte
	for i := range imageCount {
		ref := fmt.Sprintf("%s/large%d:v1", upstream.Host, i)
		images.Push(b, ref, images.Image(images.Layer(fmt.Sprint(i, "a"), layerBytes), images.Layer(fmt.Sprint(i, "b"), layerBytes)))
		refs = fmt.Appendf(refs, "%q,", ref)
	}
	sh.Ctl("push", sh.Addon("app", "1.0.0", fmt.Sprintf("images: [%s]", refs)), "origin", "--channel", "stable")
	for name, destination := range map[string]func(*testing.B) string{
		"tar":      func(b *testing.B) string { return b.TempDir() + "/site.tar" },
		"registry": func(b *testing.B) string { return "oci://" + testenv.StartRegistry(b).Host + "/site" },
		"s3":       func(b *testing.B) string { address, _ := testenv.StartMinIO(b).Bucket(b); return address },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(2 * imageCount * layerBytes)
			var peak float64
			for b.Loop() {
				b.StopTimer()
				to := destination(b)
				b.StartTimer()
				peak = max(peak, peakMegabytes(b, sh, "mirror", "origin", to, "--images"))
			}
			b.ReportMetric(peak, "peak-MB")
		})
	}
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMegabytes watches /proc, since the figure that the kernel gives for a
// child that has ended includes its parent's memory at the fork.
func peakMegabytes(b *testing.B, sh *testenv.Shell, args ...string) (peak float64) {
	var stderr bytes.Buffer
	cmd := sh.Command("bundlectl", args...)
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		m := highWater.FindSubmatch(status)
		if m == nil { // it has ended
			break
		}
		kilobytes, _ := strconv.ParseFloat(string(m[1]), 64)
		peak = kilobytes * 1024 / 1e6
		time.Sleep(10 * time.Millisecond)
	}
	if err := cmd.Wait(); err != nil {
		b.Fatalf("%v: %s", err, &stderr)
	}
	return peak
}
