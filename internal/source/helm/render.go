package helm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// Request says for which cluster, and with which values, a chart is rendered.
type Request struct {
	Kubernetes kube.Version
	// APIs lists the custom APIs that are served.
	APIs    []string
	Upgrade bool
	// Set holds strings, integers and booleans, by their paths as `helm --set` spells them.
	Set map[string]any
	// Later renders at another time of day, which shows what depends on the clock.
	Later bool
}

// Output is what a chart renders.
type Output struct {
	// Objects holds objects and hooks, in helm's order. Outputs share them, so they must not be changed.
	Objects []manifest.Object
	// Tests holds the hooks that only `helm test` runs.
	Tests []manifest.Object
	// Sum is the same for outputs that are.
	Sum [sha256.Size]byte
}

var escapeValue = strings.NewReplacer(`\`, `\\`, ",", `\,`, "{", `\{`)

// Render runs `helm template`. If helm refuses, the error is an [Error].
func (c *Chart) Render(ctx context.Context, req Request) (*Output, error) {
	args := []string{
		"template", "--include-crds", "--namespace=" + c.source.Namespace, "--kube-version=" + req.Kubernetes.String(),
		"--is-upgrade=" + strconv.FormatBool(req.Upgrade), "--api-versions=" + strings.Join(c.apis(req), ","),
	}
	for _, file := range c.values {
		args = append(args, "--values", file)
	}
	for _, path := range slices.Sorted(maps.Keys(req.Set)) {
		if text, ok := req.Set[path].(string); ok {
			args = append(args, "--set-string="+path+"="+escapeValue.Replace(text))
		} else {
			args = append(args, fmt.Sprintf("--set=%s=%v", path, req.Set[path]))
		}
	}
	args = append(args, "--", cmp.Or(c.source.Release, c.Metadata.Name), c.path)
	env := []string{"TZ=UTC"}
	if req.Later && c.Uses.clock {
		env = []string{"TZ=Etc/GMT-14"}
	}
	c.checkOnce.Do(func() {
		go func() { // beside the first render, as helm is slow to start
			c.versionErr = c.checkVersion(ctx)
			close(c.version)
		}()
	})
	out, err := c.run(ctx, env, args...)
	<-c.version
	if c.versionErr != nil {
		return nil, c.versionErr
	}
	if err == nil && req.Later && c.Uses.clock && tellsTime(out) {
		time.Sleep(time.Second)
		out, err = c.run(ctx, env, args...)
	}
	if err != nil {
		return nil, err
	}
	return c.parse(out)
}

// apis lists what a cluster would: each served kind, and its group and version.
func (c *Chart) apis(req Request) []string {
	apis := slices.Concat(kube.ServedKinds(req.Kubernetes), c.source.APIs, req.APIs)
	for _, api := range apis {
		if last := path.Base(api); last != strings.ToLower(last) {
			apis = append(apis, path.Dir(api))
		}
	}
	for _, api := range apis {
		apis = append(apis, servedPrefix+api)
	}
	return sortedSet(apis)
}

// tellsTime reports whether output holds the time in a form that no time zone changes.
func tellsTime(output []byte) bool {
	now := time.Now().UTC()
	forms := []string{now.Format(time.DateOnly), now.Format("20060102"), strconv.FormatInt(now.Unix()/10000, 10)}
	return slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(output, []byte(form)) })
}
