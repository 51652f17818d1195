// Package record makes a bundle's variants and install plans. It renders charts
// under each condition that matters, and keeps the differences as data.
//
// Everything is rendered twice, with different samples for the parameters. What
// differs between the two is a parameter's place, a generated secret, or an
// error. That gives a snapshot, in which placeholders stand for the samples.
// What differs between the snapshots of two scenarios is a change in the plan or,
// between two Kubernetes versions, another variant.
package record

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// Input is what a bundle is made of.
type Input struct {
	Charts []*helm.Chart
	// Objects are those of the other sources.
	Objects []manifest.Object
	// Namespaces are added where no source has them.
	Namespaces []string
	// Range holds the Kubernetes versions to render for. Unless it is Declared,
	// those for which a chart does not render are left out.
	Range    kube.Range
	Declared bool

	Parameters []Parameter
	// Secrets are generated, beside or in the place of those that are found.
	Secrets []bundle.Secret
	// OptionalHooks names the hooks that a plain consumer can do without.
	OptionalHooks []string
}

// Variant is a manifest and its plan, for some Kubernetes versions.
type Variant struct {
	Range   kube.Range
	Objects []manifest.Object
	Plan    *bundle.Plan
}

// Result holds the variants, oldest Kubernetes first.
type Result struct {
	Variants []Variant
	// Notes say what was left out or assumed.
	Notes []string
}

type recorder struct {
	Input
	uses helm.Uses
	// samples holds two values for each string and integer parameter.
	samples [2]map[string]any
	// compared holds, by a parameter's name, the strings that the charts compare it with.
	compared map[string][]string
	// fixed holds the references of Objects, whose hooks stay as they are.
	fixed map[manifest.Ref]bool

	slots              chan struct{}
	outputs, snapshots memo

	mu    sync.Mutex
	notes []string
	seen  []seenRender
}

// Record renders and compares. With no chart, it only finds the parameters' targets.
func Record(ctx context.Context, in Input) (*Result, error) {
	r := &recorder{Input: in, slots: make(chan struct{}, min(runtime.GOMAXPROCS(0), 8)), fixed: map[manifest.Ref]bool{}}
	if i := slices.IndexFunc(in.Objects, hasPlaceholder); i >= 0 {
		return nil, fmt.Errorf("%s: %s holds %q, which install plans keep for themselves",
			in.Objects[i].Position(), in.Objects[i], bundle.PlaceholderPrefix)
	}
	var err error
	if r.Objects, err = withTargets(in.Objects, in.Parameters); err != nil {
		return nil, err
	}
	for _, o := range r.Objects {
		r.fixed[o.Ref()] = true
	}
	for _, c := range in.Charts {
		r.uses.APIs = sortedSet(append(r.uses.APIs, c.Uses.APIs...))
		r.uses.PossibleAPIs = sortedSet(append(r.uses.PossibleAPIs, c.Uses.PossibleAPIs...))
		r.uses.Boundaries = append(r.uses.Boundaries, c.Uses.Boundaries...)
		r.uses.Kubernetes = r.uses.Kubernetes || c.Uses.Kubernetes
		r.uses.Upgrade = r.uses.Upgrade || c.Uses.Upgrade
		for _, note := range c.Uses.Notes {
			r.notef("%s: %s", c, note)
		}
	}
	r.compared = map[string][]string{}
	for _, p := range r.chartParameters() {
		r.compared[p.Name] = r.comparedValues(p)
	}
	variants, err := r.variants(ctx, in.Objects)
	if err != nil {
		return nil, err
	}
	if err := r.checkUsed(variants); err != nil {
		return nil, err
	}
	return &Result{Variants: variants, Notes: sortedSet(r.notes)}, nil
}

func hasPlaceholder(o manifest.Object) bool {
	return bytes.Contains(manifest.Encode([]manifest.Object{o}), []byte(bundle.PlaceholderPrefix))
}

func (r *recorder) notef(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// name spells the charts for messages.
func (r *recorder) name() string {
	var names []string
	for _, c := range r.Charts {
		names = append(names, c.String())
	}
	return strings.Join(names, " with ")
}

// checkUsed refuses a parameter that changes nothing, which is most likely a typing error.
func (r *recorder) checkUsed(variants []Variant) error {
	var plans []byte
	var hooks []string
	for _, v := range variants {
		data, err := json.Marshal(v.Plan)
		if err != nil {
			return err
		}
		plans = append(plans, data...)
		for _, h := range v.Plan.Hooks {
			hooks = append(hooks, h.Object.Name)
		}
	}
	for i, p := range r.Parameters {
		signs := []string{
			bundle.TextPlaceholder(p.Name), bundle.ValuePlaceholder(p.Name), `"parameter":"` + p.Name + `"`,
		}
		if !slices.ContainsFunc(signs, func(sign string) bool { return bytes.Contains(plans, []byte(sign)) }) {
			return parameterErrorf(i, p, "the chart's value %s changes nothing that is rendered: "+
				"check its spelling, and that the values switch on what uses it", p.ChartValue)
		}
	}
	for _, name := range r.OptionalHooks {
		if !slices.Contains(hooks, name) {
			r.notef("optionalHooks %q matches no hook that is left out", name)
		}
	}
	return nil
}

// memo runs each piece of work once, also when several ask for it at the same time.
type memo struct{ results sync.Map }

func remember[T any](m *memo, key string, work func() (T, error)) (T, error) {
	once, _ := m.results.LoadOrStore(key, sync.OnceValues(work))
	return once.(func() (T, error))()
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
