package web

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"bundlectl.dev/pkg/channel"
)

// Each head is a read from the catalog, and only the one after it says where.
const (
	headsShown    = 25
	maxHeadsShown = 400
	eventsShown   = 8
)

type historyPage struct {
	Heads []shownHead
	// Older is the address of a longer page. It is empty at the first head, and
	// where Cut says that the page is as long as it gets.
	Older string
	Cut   bool
	// Unread says why the history ends early.
	Unread string
}

type shownHead struct {
	*channel.Head
	// Events are shown at once, and Folded on request.
	Events, Folded []shownEvent
}

type shownEvent struct {
	channel.Event
	Link, Tone string
	// Repeats is set where the keys and the message are those of the next event.
	Repeats bool
}

func (s *site) historyPage(r *http.Request, f *frame) (any, error) {
	f.Title, f.Section = "History", "history"
	limit, _ := strconv.Atoi(r.FormValue("show"))
	limit = min(max(limit, headsShown), maxHeadsShown)
	p := &historyPage{}
	for head, err := range s.catalog.History(r.Context(), f.Channel.Head) {
		if err != nil {
			p.Unread = s.asProblem(r.Context(), err).Text
			break
		}
		p.Heads = append(p.Heads, showHead(f, head))
		if len(p.Heads) < limit || head.Previous == nil {
			continue
		}
		p.Cut = limit == maxHeadsShown
		if !p.Cut {
			p.Older = fmt.Sprintf("%s/history?show=%d#head-%d", f.Home(), 2*limit, head.Sequence)
		}
		break
	}
	return p, nil
}

func showHead(f *frame, head *channel.Head) shownHead {
	events := make([]shownEvent, len(head.Changes))
	for i, e := range head.Events() {
		events[i] = shownEvent{Event: e, Tone: "plain"}
		switch channel.Op(e.Op) {
		case channel.OpAdd, channel.OpUnyank:
			events[i].Tone = "good"
		case channel.OpRemove, channel.OpYank, channel.OpPurge:
			events[i].Tone = "bad"
		case channel.OpRollout, "rollback", channel.OpRecover:
			events[i].Tone = "warn"
		}
		if len(f.Channel.Variants(e.Addon, e.Version)) > 0 {
			events[i].Link = withQuery(f.Home()+"/addons/"+e.Addon, "version", e.Version)
		}
	}
	for i := range len(events) - 1 {
		next := events[i+1]
		events[i].Repeats = i+1 != eventsShown && events[i].Message == next.Message &&
			slices.Equal(events[i].Keys, next.Keys)
	}
	split := min(len(events), eventsShown)
	return shownHead{head, events[:split], events[split:]}
}
