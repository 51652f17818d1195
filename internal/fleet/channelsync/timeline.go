package channelsync

import (
	"context"
	"fmt"
	"slices"
	"time"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// timeline knows when a channel's versions last moved, as far back as one period.
// Where the history does not tell, it takes the latest time that could be true.
type timeline struct {
	now    time.Time
	period time.Duration

	moves map[publish.Ref]move
	// addons holds when an add-on changed in a head that does not list all of its
	// events, and unknown the time before which nothing can be read.
	addons  map[string]time.Time
	unknown time.Time
}

// move is an event that changed who is offered a version.
type move struct {
	op channel.Op
	at time.Time
}

func readTimeline(
	ctx context.Context, c *client.Client, latest *channel.Head, now time.Time, period time.Duration,
) (*timeline, error) {
	t := &timeline{now: now, period: period, moves: map[publish.Ref]move{}, addons: map[string]time.Time{}}
	if period == 0 || latest.Sequence == 0 {
		return t, nil
	}
	var later *channel.Head
	for head, err := range c.History(ctx, latest) {
		if err != nil {
			return nil, err
		}
		if later != nil && later.MoreChanges > 0 {
			t.compare(ctx, c, head, later)
		}
		if now.Sub(head.Time) >= period {
			return t, nil
		}
		t.add(head)
		later = head
	}
	if later.Previous != nil || later.MoreChanges > 0 {
		t.unknown = maxTime(t.unknown, later.Time)
	}
	return t, nil
}

// add takes the heads newest first.
func (t *timeline) add(head *channel.Head) {
	for _, e := range slices.Backward(head.Changes) {
		op, ref := channel.Op(e.Op), publish.Ref{Addon: e.Addon, Version: bundle.BaseVersion(e.Version)}
		if _, seen := t.moves[ref]; !seen &&
			(op == channel.OpAdd || op == channel.OpRollout || op == channel.OpUnyank) {
			t.moves[ref] = move{op, head.Time}
		}
	}
}

// compare finds the add-ons that a head changed.
func (t *timeline) compare(ctx context.Context, c *client.Client, previous, head *channel.Head) {
	before, errBefore := c.Load(ctx, previous, nil)
	after, errAfter := c.Load(ctx, head, nil)
	if errBefore != nil || errAfter != nil { // gc removes old indexes
		t.unknown = maxTime(t.unknown, head.Time)
		return
	}
	for _, a := range after.Index.Addons {
		if was := before.Index.Addon(a.Name); was == nil || was.Ref != a.Ref {
			t.addons[a.Name] = maxTime(t.addons[a.Name], head.Time)
		}
	}
}

// left returns how much longer a version must stay as it is to have done so for the period.
func (t *timeline) left(ref publish.Ref) time.Duration {
	last := maxTime(t.moves[ref].at, maxTime(t.addons[ref.Addon], t.unknown))
	if last.IsZero() {
		return 0
	}
	return max(0, t.period-t.now.Sub(last))
}

// raisedLately reports whether the version's share was changed within the period.
func (t *timeline) raisedLately(ref publish.Ref) bool { return t.moves[ref].op == channel.OpRollout }

func maxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// roughly spells a time to wait in its two largest units, such as 2d5h or 1m30s.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	d = d.Round(time.Second)
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return max(d, time.Second).String()
}
