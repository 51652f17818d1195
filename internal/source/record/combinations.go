package record

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"bundlectl.dev/pkg/bundle"
)

// maxCombinations bounds the changes that are recorded for several conditions together.
const maxCombinations = 64

// Up to these numbers of conditions, every combination of them is tested, and every pair.
const everyCombination, everyPair = 5, 10

// combinations lists the sets of conditions to test a plan with, smallest first.
func (m *model) combinations(ctx context.Context) [][]bundle.Condition {
	all := m.allOn(m.conditions)
	largest := 1
	if _, err := m.snapshot(ctx, m.base.with(all...)); len(m.conditions) <= everyCombination {
		largest = everyCombination
	} else if len(m.conditions) <= everyPair || isRefusal(err) {
		largest = 2
	}
	sets := [][]bundle.Condition{nil}
	for _, c := range m.conditions {
		for _, set := range sets {
			if len(set) < largest && compatible(set, c) {
				sets = append(sets, append(slices.Clip(set), c))
			}
		}
	}
	for i := range all {
		sets = append(sets, without(all, i))
	}
	for _, c := range m.conditions { // each value that all leaves out, among the other conditions
		others := slices.DeleteFunc(slices.Clone(all), func(o bundle.Condition) bool {
			return o.Parameter == c.Parameter
		})
		if c.Equals != nil && !m.base.with(all...).holds(c) {
			sets = append(sets, append(others, c))
		}
	}
	sets = append(sets, all, m.defaults())
	slices.SortStableFunc(sets, func(a, b []bundle.Condition) int { return len(a) - len(b) })
	return sets
}

// recordCombinations tests the plan with several conditions together.
// Where it predicts wrongly, it records the fewest conditions that show the fault.
func (m *model) recordCombinations(ctx context.Context) error {
	var tests [][]bundle.Condition
	add := func(when []bundle.Condition) {
		known := slices.ContainsFunc(tests, func(t []bundle.Condition) bool { return reflect.DeepEqual(t, when) })
		if len(when) > 1 && !known {
			tests = append(tests, when)
		}
	}
	for _, when := range m.combinations(ctx) {
		add(when)
	}
	m.snapshotAll(ctx, m.scenarios(tests))
	for next, recorded := 0, 0; next < len(tests); next++ {
		when := tests[next]
		fewest, err := m.fewestWrong(ctx, when)
		if err != nil {
			return err
		} else if fewest == nil {
			continue
		}
		if _, err := m.record(ctx, fewest); err != nil {
			return err
		}
		recorded++
		if last := m.plan.Changes[len(m.plan.Changes)-1]; recorded > maxCombinations {
			return fmt.Errorf("%s: its conditions conflict in more than %d ways, such as %s. List the APIs that every "+
				"cluster serves under the source's apiVersions, or set some of the parameters in a values file",
				m.name(), maxCombinations, last)
		}
		// Another condition may stand in for one of them, as in "(a or b) and c".
		add(fewest)
		for _, c := range fewest {
			add(without(when, slices.IndexFunc(when, func(o bundle.Condition) bool { return reflect.DeepEqual(o, c) })))
		}
		next = -1 // the change may bear on what was right before
	}
	return nil
}

// fewestWrong returns nil if the plan is right under some conditions, and
// otherwise as few of them as it takes to be wrong.
func (m *model) fewestWrong(ctx context.Context, when []bundle.Condition) ([]bundle.Condition, error) {
	isWrong := func(when []bundle.Condition) (bool, error) {
		change, _, err := m.residue(ctx, m.base.with(when...))
		if isRefusal(err) {
			return false, nil
		}
		return len(change.Edits)+len(change.Secrets) > 0, err
	}
	if wrong, err := isWrong(when); err != nil || !wrong {
		return nil, err
	}
	for i := len(when) - 1; i >= 0; i-- {
		if wrong, err := isWrong(without(when, i)); err != nil {
			return nil, err
		} else if wrong {
			when = without(when, i)
		}
	}
	return when, nil
}

func without(conditions []bundle.Condition, i int) []bundle.Condition {
	return slices.Concat(conditions[:i], conditions[i+1:])
}
