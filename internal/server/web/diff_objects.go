package web

import (
	"bundlectl.dev/internal/addon/diff"
)

func (p *diffPage) setObjects() {
	p.Added, p.Changed, p.Removed = p.Count(diff.Added), p.Count(diff.Changed), p.Count(diff.Removed)
	p.Cut = p.Cut || len(p.Objects) > objectsShown
	room := linesPerPage
	for _, o := range p.Objects[:min(len(p.Objects), objectsShown)] {
		// CRDs come first and are the longest, so each leaves room for the objects after it.
		shown := shorten(o, min(linesPerObject, room, max(room/10, 40)))
		room -= lineCount(shown.Hunks)
		p.Shown, p.Cut = append(p.Shown, shown), p.Cut || shown.LeftOut > 0
	}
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
		shown.LeftOut += len(h.Lines) - kept
		room -= kept
		if kept > 0 {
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
