package web

import (
	"net/http"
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
}

func (s *site) historyPage(r *http.Request, f *frame) (any, error) {
	f.Title, f.Section = "History", "history"
	limit, _ := strconv.Atoi(r.FormValue("show"))
	limit = min(max(limit, headsShown), maxHeadsShown)
	p := &historyPage{}
	for head, err := range s.catalog.History(r.Context(), f.Channel.Head) {
		if err != nil {
			p.Unread = s.asProblem(r, err).Text
			break
		}
		if p.Heads = append(p.Heads, showHead(f, head)); len(p.Heads) < limit || head.Previous == nil {
			continue
		}
		if p.Cut = limit == maxHeadsShown; !p.Cut {
			p.Older = withQuery(f.Home()+"/history", "show", strconv.Itoa(2*limit)) + "#head-" + strconv.FormatUint(head.Sequence, 10)
		}
		break
	}
	return p, nil
}

func showHead(f *frame, head *channel.Head) shownHead {
	events := make([]shownEvent, len(head.Changes))
	for i, e := range head.Changes {
		events[i] = shownEvent{Event: e, Tone: "plain"}
		switch channel.Op(e.Op) {
		case channel.OpAdd, channel.OpUnyank:
			events[i].Tone = "good"
		case channel.OpRemove, channel.OpYank:
			events[i].Tone = "bad"
		case channel.OpRollout, "rollback":
			events[i].Tone = "warn"
		}
		if f.Channel.Entry(e.Addon, e.Version) != nil {
			events[i].Link = withQuery(f.Home()+"/addons/"+e.Addon, "version", e.Version)
		}
	}
	split := min(len(events), eventsShown)
	return shownHead{head, events[:split], events[split:]}
}
