package channel

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// NoFitError says that a channel has no answer to a query. It wraps
// [ErrNothingFits]. The reasons take further searches, so they are worked out
// only when they are asked for.
type NoFitError struct {
	channel *Channel
	query   Query

	once        sync.Once
	explanation Explanation
}

// Explanation is why nothing fits, in sentences.
type Explanation struct {
	// Summary repeats what was asked.
	Summary string `json:"summary"`
	// Reasons say what rules out the nearest candidates, each with the chain of
	// requirements that led to it.
	Reasons []string `json:"reasons"`
	// Hints say what would fit.
	Hints []string `json:"hints,omitempty"`
}

// Unwrap returns [ErrNothingFits].
func (e *NoFitError) Unwrap() error { return ErrNothingFits }

// Error gives the summary, and then a line for each reason and hint.
func (e *NoFitError) Error() string {
	x := e.Explain()
	return x.Summary + ":\n  " + strings.Join(slices.Concat(x.Reasons, x.Hints), "\n  ")
}

// Explain returns the parts of the error's text.
func (e *NoFitError) Explain() Explanation {
	e.once.Do(func() {
		s, _ := newSolver(e.channel, e.query) // Resolve has accepted the query
		s.explain = true
		dead := s.solve(0)
		asked := make([]string, len(e.query.Addons))
		for i, r := range e.query.Addons {
			asked[i] = r.String()
		}
		e.explanation = Explanation{
			Summary: fmt.Sprintf("nothing fits %s on Kubernetes %s in channel %s",
				sentenceList(asked, "and", 4), e.query.Kubernetes, e.channel.Head.Channel),
			Reasons: dead.reasons,
			Hints:   e.hints(),
		}
	})
	return e.explanation
}

// hints tries the queries that differ from this one in one respect. They share
// one allowance of steps, and give no hint that it was too short to be sure of.
func (e *NoFitError) hints() (hints []string) {
	steps := 0
	solve := func(q Query) *solver {
		s, _ := newSolver(e.channel, q)
		s.steps = steps + len(q.Addons)
		ok := s.run()
		steps = s.steps
		if !ok {
			return nil
		}
		return s
	}

	var fitting kube.Range
	newest := e.channel.Index.Newest().Minor
	for minor := kube.OldestMinor; minor <= newest; minor++ {
		q := e.query
		q.Kubernetes = kube.Minor(minor)
		if solve(q) != nil {
			fitting = fitting.Union(kube.Range{{From: kube.Minor(minor), Before: kube.Minor(minor + 1)}})
		}
	}
	if !fitting.IsEmpty() && steps <= maxSteps {
		spans := make([]string, len(fitting))
		for i, in := range fitting {
			spans[i] = in.From.MinorOnly().String()
			if in.Before.Minor > in.From.Minor+1 {
				spans[i] += " to " + kube.Minor(in.Before.Minor-1).String()
			}
		}
		hints = append(hints, "it would fit Kubernetes "+sentenceList(spans, "and", len(spans)))
	}

	for i, r := range e.query.Addons {
		if r.Version == "" || len(hints) > 3 || steps > maxSteps {
			continue
		}
		q := e.query
		q.Addons = slices.Clone(q.Addons)
		q.Addons[i] = bundle.Requirement{Name: r.Name}
		if s := solve(q); s != nil {
			hints = append(hints, fmt.Sprintf("%s would fit in place of %s", s.nodes[r.Name], r))
		}
	}
	return hints
}
