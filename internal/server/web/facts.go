package web

import (
	"context"
	"slices"
	"sync"

	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

const (
	grantsShown = 300
	factsKept   = 64
)

// facts is what only the bundle itself can tell.
type facts struct {
	bundle.Config
	// Subjects hold the permissions that reach across the cluster.
	Subjects []subject
	// Namespaced counts the grants that do not.
	Namespaced int
	Incomplete bool
}

type subject struct {
	Name   string
	Grants []diff.Grant
}

// bySubject takes grants in the order that package diff gives them.
func bySubject(grants []diff.Grant) (subjects []subject) {
	for _, g := range grants[:min(len(grants), grantsShown)] {
		if len(subjects) == 0 || subjects[len(subjects)-1].Name != g.Subject {
			subjects = append(subjects, subject{Name: g.Subject})
		}
		last := &subjects[len(subjects)-1]
		last.Grants = append(last.Grants, g)
	}
	return subjects
}

// factsCache spares a visitor who looks at one minor after another from having
// the same manifest decoded each time.
type factsCache struct {
	mu     sync.Mutex
	byPick map[channel.Pick]*facts
}

func (c *factsCache) get(pick channel.Pick) *facts {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byPick[pick]
}

func (c *factsCache) put(pick channel.Pick, f *facts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byPick == nil || len(c.byPick) == factsKept {
		c.byPick = map[channel.Pick]*facts{}
	}
	c.byPick[pick] = f
}

func (s *site) factsOf(ctx context.Context, pick channel.Pick) (*facts, error) {
	if f := s.facts.get(pick); f != nil {
		return f, nil
	}
	f := &facts{}
	err := s.decode(ctx, func() error {
		b, err := s.catalog.Bundle(ctx, pick)
		if err != nil {
			return err
		}
		objects, err := b.Objects()
		if err != nil {
			return err
		}
		all, complete := diff.Grants(objects)
		wide := slices.DeleteFunc(slices.Clone(all), func(g diff.Grant) bool { return g.Namespace != "" })
		*f = facts{Config: b.Config, Subjects: bySubject(wide), Namespaced: len(all) - len(wide), Incomplete: !complete || len(wide) > grantsShown}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.facts.put(pick, f)
	return f, nil
}
