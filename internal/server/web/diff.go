package web

import (
	"net/http"

	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/pkg/channel"
)

// A CRD can be tens of thousands of lines, which the command line shows better.
const (
	linesPerObject = 400
	linesPerPage   = 6000
	objectsShown   = 1000
)

type diffPage struct {
	*diff.Report
	Name, Address           string
	Old, New                *channel.Entry
	Versions                []channel.Entry
	Subjects                []subject
	Added, Changed, Removed int
	Shown                   []shownObject
	// Cut marks a page that leaves something out.
	Cut  bool
	Base string
}

type shownObject struct {
	diff.ObjectChange
	Plus, Minus, LeftOut int
}

func (s *site) diffPage(r *http.Request, f *frame) (any, error) {
	c, name := f.Channel, r.PathValue("addon")
	p := &diffPage{Name: name, Address: f.Home() + "/addons/" + name, Versions: c.Entries(name), Base: baseOf(r)}
	if err := p.choose(r, c); err != nil {
		return nil, err
	}
	f.Title = name + " " + p.Old.Version + " → " + p.New.Version
	err := s.decode(r.Context(), func() (err error) {
		var sides [2]diff.Side
		for i, e := range []*channel.Entry{p.Old, p.New} {
			sides[i] = diff.Side{Label: name + "@" + e.Version, Kubernetes: e.Kubernetes}
			if sides[i].Bundle, err = s.catalog.Bundle(r.Context(), e.Pick(name)); err != nil {
				return err
			}
		}
		p.Report, err = diff.Compare(sides[0], sides[1])
		return err
	})
	if err != nil {
		return nil, err
	}
	p.Added, p.Changed, p.Removed = p.Count(diff.Added), p.Count(diff.Changed), p.Count(diff.Removed)
	p.Subjects, p.Cut = bySubject(p.Gained), len(p.Gained) > grantsShown || len(p.Objects) > objectsShown
	room := linesPerPage
	for _, o := range p.Objects[:min(len(p.Objects), objectsShown)] {
		// CRDs come first and are the longest, so each leaves room for the objects after it.
		shown := shorten(o, min(linesPerObject, room, max(room/10, 40)))
		room -= lineCount(shown.Hunks)
		p.Shown, p.Cut = append(p.Shown, shown), p.Cut || shown.LeftOut > 0
	}
	return p, nil
}

// choose compares the newest version with the one before it, unless told otherwise.
func (p *diffPage) choose(r *http.Request, c *channel.Channel) (err error) {
	if p.New = newestOffered(c, p.Name); p.New == nil {
		return notFound("Channel %s has no add-on named %.80q.", c.Head.Channel, p.Name)
	}
	if r.FormValue("to") != "" {
		if p.New, err = chosenEntry(r, c, "to"); err != nil {
			return err
		}
	}
	if r.FormValue("from") != "" {
		p.Old, err = chosenEntry(r, c, "from")
	} else if p.Old = c.Entry(p.Name, olderThan(p.Versions, p.New)); p.Old == nil {
		p.Old = p.New
	}
	return err
}

func shorten(o diff.ObjectChange, room int) shownObject {
	shown := shownObject{ObjectChange: o}
	shown.Hunks = nil
	for _, h := range o.Hunks {
		for _, line := range h.Lines {
			switch line[0] {
			case '+':
				shown.Plus++
			case '-':
				shown.Minus++
			}
		}
		kept := min(len(h.Lines), room)
		if shown.LeftOut, room = shown.LeftOut+len(h.Lines)-kept, room-kept; kept > 0 {
			shown.Hunks = append(shown.Hunks, diff.Hunk{Path: h.Path, Lines: h.Lines[:kept]})
		}
	}
	return shown
}

func lineCount(hunks []diff.Hunk) (n int) {
	for _, h := range hunks {
		n += len(h.Lines)
	}
	return n
}
