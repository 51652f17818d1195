package channelsync

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/publish"
)

// Action is what a step does about one version.
type Action string

// The first five change the channel.
const (
	ActionTake   Action = "take"
	ActionRaise  Action = "raise"
	ActionHalt   Action = "halt"
	ActionYank   Action = "yank"
	ActionUnyank Action = "unyank"
	// ActionWait leaves a version that will move by itself.
	ActionWait Action = "wait"
	// ActionHalted leaves a version that waits for a person.
	ActionHalted Action = "halted"
)

// Step is what was decided about one version.
type Step struct {
	Addon   string `json:"addon"`
	Version string `json:"version"`
	Action  Action `json:"action"`
	// From and To are the shares of clusters before and after. Each is absent
	// where the channel does not have the version, or has it yanked.
	From   *int   `json:"from,omitempty"`
	To     *int   `json:"to,omitempty"`
	Reason string `json:"reason"`
	// Failed marks a halt or yank for failing on more clusters than allowed.
	Failed bool `json:"failed,omitempty"`
}

// Report is what a sync did or, with DryRun, would do.
type Report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	DryRun     bool   `json:"dryRun"`
	publish.ChannelReport
	Steps    []Step   `json:"steps"`
	Warnings []string `json:"warnings"`
}

// Failed returns the versions that this sync stopped, as ADDON@VERSION.
func (r *Report) Failed() (versions []string) {
	for _, s := range r.Steps {
		if s.Failed {
			versions = append(versions, s.Addon+"@"+s.Version)
		}
	}
	return versions
}

// Markdown words the report for a pull request. It reads well in a terminal too.
func (r *Report) Markdown() string {
	var out strings.Builder
	switch {
	case len(r.Changes) == 0:
		fmt.Fprintf(&out, "Channel %s is unchanged at sequence %d.\n", r.Channel, r.Sequence)
	case r.DryRun:
		fmt.Fprintf(&out, "Channel %s would change.\n", r.Channel)
	default:
		fmt.Fprintf(&out, "Channel %s is now at sequence %d.\n", r.Channel, r.Sequence)
	}
	rows := [][]string{{"Add-on", "Version", "Step", "Clusters", "Why"}}
	for _, s := range r.Steps {
		rows = append(rows, []string{s.Addon, s.Version, string(s.Action), s.shares(), markdownText.Replace(s.Reason)})
	}
	writeTable(&out, rows)
	rows = [][]string{{"Add-on", "Kubernetes", "Clusters outside a rollout get", "In place of"}}
	for _, m := range r.Moves {
		minors := slices.Compact([]string{m.Kubernetes[0], m.Kubernetes[len(m.Kubernetes)-1]})
		rows = append(rows,
			[]string{m.Addon, strings.Join(minors, "-"), cmp.Or(m.To, "nothing"), cmp.Or(m.From, "nothing")})
	}
	writeTable(&out, rows)
	return out.String()
}

// markdownText keeps what a cluster or a publisher wrote from becoming markup.
var markdownText = strings.NewReplacer(
	`\`, `\\`, "|", `\|`, "`", "\\`", "*", `\*`, "[", `\[`, "<", `\<`, "\n", " ", "\r", " ",
)

func (s Step) shares() string {
	var shares []string
	for _, share := range []*int{s.From, s.To} {
		if share != nil {
			shares = append(shares, fmt.Sprintf("%d%%", *share))
		}
	}
	return strings.Join(slices.Compact(shares), " -> ")
}

// writeTable takes a header and rows, and writes nothing if there is only the header.
func writeTable(out *strings.Builder, rows [][]string) {
	if len(rows) == 1 {
		return
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], len(cell))
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", max(width, 3))
	}
	out.WriteString("\n")
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, cell := range row {
			fmt.Fprintf(out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
}
