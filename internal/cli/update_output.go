package cli

import "strings"

func printUpdates(p *printer, r *UpdateReport) {
	verb := "updated"
	if r.DryRun {
		verb = "would update"
	}
	for _, file := range r.Files {
		switch {
		case file.Error != "":
			p.row("failed", file.Path)
		case file.Followed == 0:
			p.row("no upstream", file.Path)
		case len(file.Moves) == 0:
			p.row("up to date", file.Path)
		default:
			for _, move := range file.Moves {
				p.row(verb, file.Path, move.Source+" "+move.From+" -> "+move.To)
			}
		}
	}
}

// printUpdatesAsMarkdown keeps all that comes from upstream in code blocks, where
// it can neither link nor mention anybody.
func printUpdatesAsMarkdown(p *printer, r *UpdateReport) {
	said := false
	for _, file := range r.Files {
		if file.Error == "" && len(file.Moves) == 0 {
			continue
		}
		said = true
		heading := "Update"
		if file.Error != "" {
			heading = "Could not update"
		}
		p.linef("## %s `` %s ``\n", heading, strings.ReplaceAll(oneLine.Replace(file.Path), "`", "'"))
		printCodeBlock(p, func(p *printer) {
			for _, move := range file.Moves {
				p.linef("%s %s -> %s", move.Source, move.From, move.To)
			}
			for _, warning := range file.Warnings {
				p.linef("warning: %s", warning)
			}
			if file.Error != "" {
				p.linef("%s", file.Error)
			} else if file.changes != nil {
				p.linef("")
				printDiff(p, file.changes, false)
			}
		})
	}
	if !said {
		p.linef("Every add-on is at its newest release.")
	}
}

func printCodeBlock(p *printer, content func(*printer)) {
	text := printed(content)
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	p.linef("%stext\n%s%s\n", fence, text, fence)
}
