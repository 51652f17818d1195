package record

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// scenario is one install: on a Kubernetes version, with some conditions holding.
type scenario struct {
	kubernetes kube.Version
	when       []bundle.Condition
}

func (s scenario) with(more ...bundle.Condition) scenario {
	return scenario{s.kubernetes, slices.Concat(s.when, more)}
}

func (s scenario) String() string {
	var facts []string
	for _, c := range s.when {
		facts = append(facts, c.String())
	}
	return strings.Join(facts, " and ")
}

// holds reports whether a plan's condition holds in the scenario.
func (s scenario) holds(c bundle.Condition) bool { return slices.ContainsFunc(s.when, c.Follows) }

// literals returns the values that the scenario's conditions name.
func (r *recorder) literals(s scenario) map[string]any {
	values := map[string]any{}
	for _, p := range r.Parameters {
		for _, c := range s.when {
			if c.Parameter == p.Name && c.Equals != nil {
				values[p.Name], _ = p.Parse(*c.Equals) // only values that parse become conditions
			}
		}
	}
	return values
}

// values returns the parameters' values for the first or the second render of a scenario.
func (r *recorder) values(s scenario, sample int) map[string]any {
	values := r.literals(s)
	for _, p := range r.chartParameters() {
		_, named := values[p.Name]
		switch {
		case named:
		case p.Type != bundle.TypeBoolean && (!p.isSwitch() || s.holds(bundle.Condition{Parameter: p.Name})):
			values[p.Name] = r.samples[sample][p.Name]
		case p.Default != nil:
			values[p.Name], _ = p.Parse(*p.Default) // it was checked
		}
	}
	return values
}

// render renders every chart. With later, it does not reuse a render without.
func (r *recorder) render(ctx context.Context, s scenario, values map[string]any, later bool) (*helm.Output, error) {
	req := helm.Request{Kubernetes: s.kubernetes, Set: map[string]any{}, Later: later}
	for _, c := range s.when {
		req.APIs = sortedSet(append(req.APIs, c.AnyAPI...))
		req.Upgrade = req.Upgrade || c.Upgrade
	}
	for _, p := range r.chartParameters() {
		if value, set := values[p.Name]; set {
			req.Set[p.ChartValue] = value
		}
	}
	return remember(&r.outputs, fmt.Sprintf("%#v", req), func() (*helm.Output, error) {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
		all := &helm.Output{}
		for _, c := range r.Charts {
			out, err := c.Render(ctx, req)
			if err != nil {
				return nil, err
			}
			all.Objects, all.Tests = append(all.Objects, out.Objects...), append(all.Tests, out.Tests...)
			all.Sum = sha256.Sum256(append(all.Sum[:], out.Sum[:]...))
		}
		return all, nil
	})
}

// isRefusal reports whether a chart itself refused to be rendered.
func isRefusal(err error) bool { return errors.As(err, new(*helm.Error)) }

// snapshot is what a scenario installs, with placeholders for parameters and without generated values.
type snapshot struct {
	objects []manifest.Object
	secrets []bundle.Secret
	// checksums lists the annotations that differ between the scenario's two renders.
	checksums []manifest.Field
}

// snapshot renders a scenario. Its second render is saved where the first is one that was seen before.
func (r *recorder) snapshot(ctx context.Context, s scenario) (*snapshot, error) {
	values := [2]map[string]any{r.values(s, 0), r.values(s, 1)}
	first, err := r.render(ctx, s, values[0], false)
	if err != nil {
		return nil, err
	}
	return remember(&r.snapshots, fmt.Sprintf("%x %#v", first.Sum, values), func() (*snapshot, error) {
		if snap := r.seenBefore(first, values); snap != nil {
			return snap, nil
		}
		second, err := r.render(ctx, s, values[1], true)
		if err != nil {
			return nil, err
		}
		r.noteTests(first.Tests, second.Tests)
		m := merge(first.Objects, second.Objects, values)
		snap, err := r.explain(m)
		if err != nil {
			return nil, err
		}
		if snap.objects, err = r.complete(snap.objects); err != nil {
			return nil, err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen = append(r.seen, seenRender{first, values, m.differences, snap})
		return snap, nil
	})
}

// seenRender is the first render of a snapshot, and where the second differed.
type seenRender struct {
	output   *helm.Output
	values   [2]map[string]any
	varying  []difference
	snapshot *snapshot
}

// seenBefore returns the snapshot of an earlier render that differs from this one only in its generated values.
func (r *recorder) seenBefore(output *helm.Output, values [2]map[string]any) *snapshot {
	r.mu.Lock()
	seen := slices.Clone(r.seen)
	r.mu.Unlock()
	for _, earlier := range seen {
		if len(earlier.varying) == 0 || !reflect.DeepEqual(earlier.values, values) {
			continue
		}
		m := merge(earlier.output.Objects, output.Objects, [2]map[string]any{values[0], values[0]})
		isNew := func(d difference) bool { return !slices.ContainsFunc(earlier.varying, d.sameValue) }
		if !slices.ContainsFunc(m.differences, isNew) {
			if _, err := r.explain(m); err == nil { // which compares the certificates' names
				return earlier.snapshot
			}
		}
	}
	return nil
}

// snapshotAll renders scenarios side by side, and keeps the results for [recorder.snapshot].
func (r *recorder) snapshotAll(ctx context.Context, scenarios []scenario) {
	// Half of them may be waiting for a snapshot that they share.
	parallel.Try(scenarios, 2*cap(r.slots), func(s scenario) (*snapshot, error) { return r.snapshot(ctx, s) })
}

func (r *recorder) noteTests(first, second []manifest.Object) {
	var names []string
	for i, o := range first {
		if i < len(second) && second[i].Name() == o.Name() {
			names = append(names, o.Name())
		} else {
			names = append(names, o.File)
		}
	}
	if len(names) > 0 {
		r.notef("left out the hooks that only `helm test` runs: %s", strings.Join(sortedSet(names), ", "))
	}
}

// complete joins the charts' objects and hooks with the other sources'.
func (r *recorder) complete(rendered []manifest.Object) ([]manifest.Object, error) {
	objects := slices.Clone(r.Objects)
	var hooks []manifest.Object
	for _, o := range rendered {
		if _, isHook := o.Hook(); !isHook {
			objects = append(objects, o)
			continue
		}
		// Hooks of different events may share a name, with each other and with an object.
		same := slices.DeleteFunc(slices.Clone(hooks), func(h manifest.Object) bool { return h.Ref() != o.Ref() })
		named, err := manifest.Canonical(append(same, o))
		if err != nil {
			return nil, err
		}
		if len(same) == 0 {
			hooks = append(hooks, named...)
		}
	}
	for _, name := range r.Namespaces {
		id := manifest.ID{Kind: "Namespace", Name: name}
		if !slices.ContainsFunc(slices.Concat(objects, hooks), func(o manifest.Object) bool { return o.ID() == id }) {
			objects = append(objects, manifest.Object{File: r.name(), Content: map[string]any{
				"apiVersion": "v1", "kind": id.Kind, "metadata": map[string]any{"name": name},
			}})
		}
	}
	objects, err := manifest.Canonical(r.withoutDeclaredKeys(objects))
	hooks = r.withoutDeclaredKeys(hooks)
	return append(objects, hooks...), err
}
