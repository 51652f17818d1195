package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"bundlectl.dev/internal/base/shell"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/pkg/kube"
)

func printMirror(p *printer, r *mirror.Report) {
	if r.UpToDate {
		var heads []string
		for _, c := range r.Channels {
			heads = append(heads, fmt.Sprintf("%s at sequence %d", c.Name, c.Sequence))
		}
		p.linef("%s is up to date (%s): nothing copied, %s and %s skipped",
			r.To, strings.Join(heads, ", "), count(r.Bundles.Skipped, "bundle"), count(r.Images.Skipped, "image"))
		return
	}
	did, copied, removed := "Mirrored", "COPIED", "REMOVED"
	if r.DryRun {
		did, copied, removed = "Would mirror", "TO COPY", "TO REMOVE"
		for _, c := range r.Copied {
			p.row("copy", c.Name, byteSize(c.Bytes))
		}
		for _, name := range r.Removed {
			p.row("remove", name)
		}
		for _, name := range r.Repositories {
			p.row("repository", name)
		}
	}
	size := byteSize(r.Bytes + r.ViewBytes)
	if r.Files > 0 {
		size += " in " + count(r.Files, "file")
	}
	if r.ViewBytes > 0 {
		size += ", of which static views are " + byteSize(r.ViewBytes)
	}
	p.linef("%s %s to %s: %s", did, r.From, r.To, size)
	if r.ImageRegistry != "" {
		p.linef("to use its images, pass --image-registry %s", shell.Quote(r.ImageRegistry))
	}
	for _, c := range r.Channels {
		if c.Previous == 0 || c.Previous == c.Sequence {
			p.linef("channel %s: sequence %d", c.Name, c.Sequence)
		} else {
			p.linef("channel %s: sequence %d, was %d", c.Name, c.Sequence, c.Previous)
		}
	}
	p.row("", copied, "SKIPPED", removed)
	for i, t := range []mirror.Tally{r.Bundles, r.Images, r.Blobs, r.Views} {
		if t != (mirror.Tally{}) {
			p.row([]string{"bundles", "images", "blobs", "views"}[i],
				fmt.Sprint(t.Copied), fmt.Sprint(t.Skipped), fmt.Sprint(t.Removed))
		}
	}
}

func describeMissingImages(images []string) string {
	list := strings.Join(images[:min(len(images), 5)], ", ")
	if len(images) > 5 {
		list += fmt.Sprintf(" and %d more", len(images)-5)
	}
	return "the mirror holds images, but will lack these of its new bundles: " + list + "; only --images fetches them"
}

// describeGaps gives one line for the add-ons of a channel that share their minors.
func describeGaps(gaps []mirror.Gap) (lines []string) {
	var order [][2]string
	addons := map[[2]string][]string{}
	for _, g := range gaps {
		key := [2]string{g.Channel, minorSpans(g.Kubernetes)}
		if addons[key] == nil {
			order = append(order, key)
		}
		addons[key] = append(addons[key], g.Addon)
	}
	for _, key := range order {
		lines = append(lines, fmt.Sprintf("%s in %s will not resolve from the mirror for Kubernetes %s",
			strings.Join(addons[key], ", "), key[0], key[1]))
	}
	return lines
}

// minorSpans writes rising minors as "1.16 to 1.21, 1.30".
func minorSpans(minors []string) string {
	follows := func(i int) bool {
		v, _ := kube.ParseVersion(minors[i-1])
		return minors[i] == kube.Minor(v.Minor+1).String()
	}
	var s strings.Builder
	for i, minor := range minors {
		switch {
		case i == 0:
			s.WriteString(minor)
		case !follows(i):
			s.WriteString(", " + minor)
		case i == len(minors)-1 || !follows(i+1):
			s.WriteString(" to " + minor)
		}
	}
	return s.String()
}

// byteSize spells a size in the decimal units in which disks are sold.
func byteSize(n int64) string {
	size, unit := float64(n), 0
	for ; size >= 999.95 && unit < 4; unit++ {
		size /= 1000
	}
	if unit == 0 {
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%.1f %cB", size, " kMGT"[unit])
}

// showProgress keeps one line up to date on a terminal, until it is stopped.
func (a *app) showProgress(p *mirror.Progress) (stop func()) {
	if f, ok := a.stderr.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		return func() {}
	}
	done, start := make(chan struct{}), time.Now()
	var drawing sync.WaitGroup
	drawing.Go(func() {
		// Spaces wipe the last line, since not every console knows escape codes.
		for width := 0; ; {
			select {
			case <-done:
				_, _ = fmt.Fprintf(a.stderr, "%*s\r", width, "")
				return
			case <-time.After(200 * time.Millisecond):
				line := progressLine(p, time.Since(start))
				width = max(width, len(line))
				_, _ = fmt.Fprintf(a.stderr, "%-*s\r", width, line)
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}

func progressLine(p *mirror.Progress, elapsed time.Duration) string {
	elapsed = elapsed.Round(time.Second)
	if total := p.TotalViews.Load(); total > 0 {
		return fmt.Sprintf("writing views: %d of %d, %s", p.Views.Load(), total, elapsed)
	}
	if total := p.TotalBytes.Load(); total > 0 {
		moved := min(p.Bytes.Load(), total)
		return fmt.Sprintf("copying: %s of %s (%d%%), %s", byteSize(moved), byteSize(total), 100*moved/total, elapsed)
	}
	return fmt.Sprintf("finding what to copy, %s", elapsed)
}
