package helm

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// rendering is a chart's output for one release, less the hooks that are dropped.
type rendering struct {
	objects []manifest.Object
	notes   []string
}

// template tells helm the release and, as a cluster would, the kinds that it serves.
func (h *Chart) template(ctx context.Context, release kube.Version) ([]byte, error) {
	args := []string{"template", "--include-crds", "--namespace=" + h.namespace, "--kube-version=" + release.String()}
	apis := kube.ServedKinds(release)
	for _, kind := range apis {
		apis = append(apis, path.Dir(kind))
	}
	slices.Sort(apis)
	args = append(args, "--api-versions="+strings.Join(slices.Compact(apis), ","))
	for _, file := range h.values {
		args = append(args, "--values", file)
	}
	return h.run(ctx, append(args, "--", h.release, h.chart)...)
}

// renderAcross returns what the chart renders for every release in a range. A
// bundle is one manifest, so that has to be the same for all, and every time.
func (h *Chart) renderAcross(ctx context.Context, across kube.Range) (*rendering, error) {
	chart := h.Metadata
	releases := releasesIn(across)
	for _, release := range releases {
		if !chart.Supported.Contains(release) {
			return nil, fmt.Errorf("%s has kubeVersion %q, so helm will not render it for %s: declare a range within that",
				h.name, chart.KubeVersion, release.MinorOnly())
		}
	}
	attempts, err := h.templateAll(ctx, releases)
	if err != nil {
		return nil, err
	}
	if attempts[0].err != nil {
		if works := slices.IndexFunc(attempts, func(a attempt) bool { return a.err == nil }); works > 0 {
			return nil, fmt.Errorf("%w\nIt fails for Kubernetes %s but renders for %s: declare a range such as \">=%[3]s\"",
				attempts[0].err, spell(releases[0]), spell(releases[works]))
		}
		return nil, attempts[0].err
	}
	first, err := h.parse(attempts[0].output)
	if err != nil {
		return nil, err
	}
	// The repeat runs last, so that a chart which reads the clock is caught here
	// and not taken for one that depends on the release.
	again, err := h.template(ctx, releases[0])
	if err != nil {
		return nil, err
	}
	if change, err := h.change(first, attempts[0].output, again); err != nil {
		return nil, err
	} else if change != "" {
		return nil, fmt.Errorf("%s renders differently each time: %s. Set that in a values file, or switch off what generates it", h.name, change)
	}
	for i := 1; i < len(releases); i++ {
		if attempts[i].err != nil {
			return nil, fmt.Errorf("%w\nIt fails from Kubernetes %s on: declare a range that ends with \"<%[2]s\"", attempts[i].err, spell(releases[i]))
		}
		if change, err := h.change(first, attempts[0].output, attempts[i].output); err != nil {
			return nil, err
		} else if change != "" {
			at := kube.Range{{Before: releases[i]}}
			return nil, fmt.Errorf("%s renders differently from Kubernetes %s on: %s. Split it at %[2]s: pack it for the range %[4]q, and under another version (such as %[5]s+2) for %[6]q",
				h.name, spell(releases[i]), change, across.Intersect(at), strings.Split(chart.Version, "+")[0], across.Intersect(kube.Range{{From: releases[i]}}))
		}
	}
	return first, nil
}

// attempt is helm's output for one release, or why there is none.
type attempt struct {
	output []byte
	err    error
}

// templateAll keeps one copy of outputs that are the same, as most are.
func (h *Chart) templateAll(ctx context.Context, releases []kube.Version) ([]attempt, error) {
	var first attempt
	first.output, first.err = h.template(ctx, releases[0])
	rest, err := parallel.Map(ctx, releases[1:], min(runtime.GOMAXPROCS(0), 8), func(ctx context.Context, release kube.Version) (a attempt, _ error) {
		if a.output, a.err = h.template(ctx, release); bytes.Equal(a.output, first.output) {
			a.output = first.output
		}
		return a, nil
	})
	return append([]attempt{first}, rest...), err
}

// releasesIn picks the first release of each known minor in a range, and of
// each interval that lies outside them.
func releasesIn(r kube.Range) []kube.Version {
	var releases []kube.Version
	for _, interval := range r {
		before := len(releases)
		for minor := kube.OldestMinor; minor <= kube.NewestMinor(); minor++ {
			whole := kube.Range{{From: kube.Version{Major: 1, Minor: minor}, Before: kube.Version{Major: 1, Minor: minor + 1}}}
			if part := whole.Intersect(kube.Range{interval}); !part.IsEmpty() {
				releases = append(releases, part[0].From)
			}
		}
		switch {
		case len(releases) > before:
		case interval.From.IsZero():
			releases = append(releases, kube.Version{Major: 1, Minor: max(0, interval.Before.Minor-1)})
		default:
			releases = append(releases, interval.From)
		}
	}
	return releases
}

func spell(release kube.Version) string { return strings.TrimSuffix(release.String(), ".0") }

// change names the first difference between a rendering and other output, or is "".
func (h *Chart) change(first *rendering, firstOutput, output []byte) (string, error) {
	if bytes.Equal(firstOutput, output) {
		return "", nil
	}
	other, err := h.parse(output)
	if err != nil {
		return "", err
	}
	rest := map[manifest.ID]manifest.Object{}
	for _, o := range other.objects {
		rest[o.ID()] = o
	}
	var gone []manifest.Object
	for _, o := range first.objects {
		twin, found := rest[o.ID()]
		if !found {
			gone = append(gone, o)
		} else if field := manifest.Difference(o, twin); field != "" {
			return fmt.Sprintf("%s of %s changes (%s)", field, o, o.File), nil
		}
		delete(rest, o.ID())
	}
	for _, o := range other.objects {
		if _, isNew := rest[o.ID()]; !isNew {
			continue
		}
		if i := slices.IndexFunc(gone, func(g manifest.Object) bool { return g.File == o.File && g.Kind() == o.Kind() }); i >= 0 {
			return fmt.Sprintf("%s of %s changes (%s)", renamedField(gone[i], o), gone[i], o.File), nil
		}
		return fmt.Sprintf("%s appears (%s)", o, o.File), nil
	}
	if len(gone) > 0 {
		return fmt.Sprintf("%s goes (%s)", gone[0], gone[0].File), nil
	}
	return "", nil
}

func renamedField(a, b manifest.Object) string {
	if a.Group() != b.Group() {
		return "apiVersion"
	}
	return "metadata.name"
}
