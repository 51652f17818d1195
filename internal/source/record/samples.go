package record

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/pkg/bundle"
)

// candidates returns values to try for the parameter at an index, plainest first. No two parameters share one.
func candidates(index int, p Parameter) []any {
	shape := p.Example
	if shape == "" && p.Default != nil {
		shape = *p.Default
	}
	word := fmt.Sprintf("qz%dx", index)
	var texts []string
	switch {
	case p.Type == bundle.TypeInteger:
		n, _ := strconv.Atoi(shape)
		for _, n := range []int{7919 + index, 31013 + index, n + 3 + index, n + 4 + 2*index, n + 1, n + 2, n, n - 1} {
			texts = append(texts, strconv.Itoa(n))
		}
	case p.Example == "":
		// The second shows a chart that changes case, dots or dashes, or cuts a value short.
		texts = []string{word + "a", "Kw" + word + ".Jv-b7mnrstuvw", "kw" + word + "-b7mnrstuvw", "kw" + word + "b7"}
		fallthrough
	default:
		texts = append(texts, reshaped(shape, index)...)
	}
	var values []any
	for _, text := range texts {
		if value, err := p.Parse(text); err == nil && text != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

var number = regexp.MustCompile(`\d+`)

// reshaped returns values that look like an example: longer, with another number, or with another last letter.
func reshaped(example string, index int) []string {
	if example == "" {
		return nil
	}
	var longer, renumbered, relettered []string
	for i := range 2 {
		longer = append(longer, example+fmt.Sprintf("q%d%s", index, []string{"x", "zk"}[i]))
		for _, at := range slices.Backward(number.FindAllStringIndex(example, -1)) {
			if n, err := strconv.Atoi(example[at[0]:at[1]]); err == nil {
				renumbered = append(renumbered, fmt.Sprintf("%s%0*d%s",
					example[:at[0]], at[1]-at[0], n+1+i, example[at[1]:]))
			}
		}
		if at := strings.LastIndexAny(example, lower); at >= 0 {
			relettered = append(relettered, example[:at]+"qz"[i:i+1]+example[at+1:])
		}
	}
	if strings.ContainsAny(example[len(example)-1:], digits) { // an address, a port or a version
		return slices.Concat(renumbered, longer, relettered, []string{example})
	}
	return slices.Concat(longer, renumbered, relettered, []string{example})
}

// startSamples gives each parameter the value that its chart is likeliest to take.
func (r *recorder) startSamples() error {
	r.samples = [2]map[string]any{{}, {}}
	for i, p := range r.Parameters {
		if p.ChartValue == "" || p.Type == bundle.TypeBoolean {
			continue
		}
		values := candidates(i, p)
		if len(values) == 0 {
			return parameterErrorf(i, p,
				"give it an example that matches its pattern, for the chart to be rendered with")
		}
		value := values[0]
		if p.Default != nil && *p.Default != "" {
			value, _ = p.Parse(*p.Default) // it was checked
		} else if p.Example != "" {
			value, _ = p.Parse(p.Example)
		}
		r.samples[0][p.Name], r.samples[1][p.Name] = value, value
	}
	return nil
}

// chooseSamples finds two values that the chart takes for each parameter, and
// checks that it only copies them.
func (r *recorder) chooseSamples(ctx context.Context, base scenario) error {
	indexes := make([]int, len(r.Parameters))
	for i := range indexes {
		indexes[i] = i
	}
	chosen, errs := parallel.Try(indexes, cap(r.slots), func(i int) ([]any, error) {
		if _, sampled := r.samples[0][r.Parameters[i].Name]; !sampled {
			return nil, nil
		}
		return r.samplesFor(ctx, base, i)
	})
	for i, pair := range chosen {
		if errs[i] == nil {
			r.setSamples(i, pair)
		}
	}
	// A chart may take other values of one parameter only once another has left its default.
	for i, err := range errs {
		if err == nil {
			continue
		}
		pair, err := r.samplesFor(ctx, base, i)
		if err != nil {
			return err
		}
		r.setSamples(i, pair)
	}
	return nil
}

func (r *recorder) setSamples(index int, pair []any) {
	for i, value := range pair {
		r.samples[i][r.Parameters[index].Name] = value
	}
}

// maxTries bounds the values that are tried for one parameter.
const maxTries = 12

func (r *recorder) samplesFor(ctx context.Context, base scenario, index int) ([]any, error) {
	p := r.Parameters[index]
	s := base.with(bundle.Condition{Parameter: p.Name})
	var values [2]map[string]any
	var outputs []*helm.Output
	refusal := errors.New("its pattern allows too few")
	tries := candidates(index, p)
	for _, candidate := range tries[:min(len(tries), maxTries)] {
		n := len(outputs)
		values[n] = r.values(s, 0)
		values[n][p.Name] = candidate
		out, err := r.render(ctx, s, values[n], false)
		if isRefusal(err) || (err != nil && n == 1 && ctx.Err() == nil) { // such as a sample that is no valid name
			refusal = err
			continue
		} else if err != nil {
			return nil, err
		}
		outputs = append(outputs, out)
		if len(outputs) == 2 {
			return []any{values[0][p.Name], candidate}, r.checkCopied(ctx, s, index, outputs, values)
		}
	}
	return nil, parameterErrorf(index, p, "the chart has to be rendered with two different values of it: "+
		"give it an example of the right shape or, if it picks one of a few choices, set %s in a values file: %w",
		p.ChartValue, refusal)
}

// checkCopied refuses a parameter that the chart transforms or branches on.
func (r *recorder) checkCopied(
	ctx context.Context, s scenario, index int, outputs []*helm.Output, values [2]map[string]any,
) error {
	m := merge(outputs[0].Objects, outputs[1].Objects, values)
	suspects := slices.DeleteFunc(m.differences, difference.isChecksum)
	if len(suspects) == 0 {
		return nil
	}
	again, err := r.render(ctx, s, values[0], true)
	if err != nil {
		return err
	}
	random := merge(outputs[0].Objects, again.Objects, [2]map[string]any{values[0], values[0]})
	isRandom := func(d difference) bool { return slices.ContainsFunc(random.differences, d.sameValue) }
	p := r.Parameters[index]
	if i := slices.IndexFunc(suspects, func(d difference) bool { return !isRandom(d) }); i >= 0 {
		return parameterErrorf(index, p, "the chart transforms %s, or branches on it, so its value cannot just be "+
			"filled in: see %s. Give the parameter a pattern or example that the chart copies as it is, "+
			"or set %[3]s in a values file",
			p.ChartValue, m.describe(suspects[i]), p.ChartValue)
	}
	_, err = r.explain(random)
	return err
}

// specialValues returns the values that the charts may treat apart from others.
func (r *recorder) specialValues(p Parameter) (values []string) {
	switch p.Type {
	case bundle.TypeBoolean:
		values = []string{"true", "false"}
	case bundle.TypeInteger:
		values = []string{"0", "1", "2"}
	default:
		if !p.isSwitch() && !p.Required() {
			values = []string{""}
		}
	}
	if !p.isSwitch() && !p.Required() {
		if p.Type == bundle.TypeBoolean { // the default is what the others are compared with
			values = slices.DeleteFunc(values, func(value string) bool { return value == p.defaultText() })
		} else if !slices.Contains(values, p.defaultText()) {
			values = append(values, p.defaultText())
		}
	}
	values = append(values, r.compared[p.Name]...)
	return slices.DeleteFunc(values, func(value string) bool {
		_, err := p.Parse(value)
		return err != nil
	})
}

// comparedValues returns the strings that the charts compare a parameter with, less those that are always tried.
func (r *recorder) comparedValues(p Parameter) (values []string) {
	if !p.isString() {
		return nil
	}
	for _, c := range r.Charts {
		values = append(values, c.ComparedWith(p.ChartValue)...)
	}
	return slices.DeleteFunc(sortedSet(values), func(value string) bool {
		return value == "" || (p.Default != nil && value == *p.Default)
	})
}

// defaultText returns the default as conditions spell it.
func (p Parameter) defaultText() string {
	value, _ := p.Parse(*p.Default) // it was checked
	return fmt.Sprint(value)
}
