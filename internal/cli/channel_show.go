package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// ChannelTable is what `channel show -o json` prints.
type ChannelTable struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Channel    ChannelState `json:"channel"`
	// Kubernetes lists the minors shown.
	Kubernetes []string   `json:"kubernetes"`
	Addons     []TableRow `json:"addons"`
	// Withdrawn lists the versions that have no entry, and are yanked or purged.
	Withdrawn channel.Withdrawals `json:"withdrawn,omitempty"`
}

// TableRow is one add-on of a channel.
type TableRow struct {
	Name string `json:"name"`
	// Picks holds the version that each minor gets, where one fits.
	Picks   map[string]string `json:"picks"`
	Entries []channel.Entry   `json:"entries"`
}

// version is a minor's pick as people call it, whichever variant that is.
func (r TableRow) version(minor string) string { return bundle.BaseVersion(r.Picks[minor]) }

func newChannelShow(a *app) *cobra.Command {
	var f readFlags
	var minors string
	var versions bool
	cmd := &cobra.Command{
		Use:   "show CHANNEL [ADDON...]",
		Short: "Show which version of each add-on each Kubernetes minor gets",
		Long: `Show which version of each add-on a channel offers to each Kubernetes minor.
Neighbouring minors that get the same versions are shown as one column.`,
		Example: `  bundlectl channel show stable --kubernetes ">=1.28"
  bundlectl channel show stable metallb --versions`,
		Args: takes(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			shown, err := kube.ParseRange(minors)
			if err != nil {
				return usagef("--kubernetes: %w", err)
			}
			f.channel = args[0]
			r, err := f.open(ctx, a)
			if err != nil {
				return err
			}
			defer r.close(ctx)
			ch, err := r.Channel(ctx, f.channel, args[1:]...)
			if err != nil {
				return err
			}
			table, err := newTable(ch, args[1:], shown)
			if err != nil {
				return err
			}
			return a.report(table, func(p *printer) {
				s := table.Channel
				p.linef("channel %s, sequence %d of %s, %s\n", s.Name, s.Sequence, clock(s.Time), s.signing())
				printMatrix(p, table)
				printVersions(p, table, versions)
			})
		},
	}
	f.addWithoutChannel(cmd)
	cmd.Flags().StringVar(&minors, "kubernetes", "", "show only the minors in this `range`")
	cmd.Flags().BoolVar(&versions, "versions", false, "list every version too, with its range")
	return cmd
}

func newTable(ch *channel.Channel, addons []string, shown kube.Range) (*ChannelTable, error) {
	minors := slices.DeleteFunc(routes.Minors(ch), func(v kube.Version) bool { return !shown.Overlaps(v) })
	if all := routes.Minors(ch); len(minors) == 0 && len(all) > 0 {
		return nil, fmt.Errorf("the table covers Kubernetes %s to %s, and none of that is in %s: "+
			"ask \"bundlectl resolve\" about another version", all[0], all[len(all)-1], shown)
	}
	t := &ChannelTable{document.APIVersion, "ChannelTable", stateOf(ch), []string{}, []TableRow{}, nil}
	for _, minor := range minors {
		t.Kubernetes = append(t.Kubernetes, minor.String())
	}
	for _, w := range ch.Index.Withdrawn {
		listed := slices.ContainsFunc(ch.Entries(w.Addon), func(e channel.Entry) bool {
			return w.Covers(w.Addon, e.Version)
		})
		if !listed && (len(addons) == 0 || slices.Contains(addons, w.Addon)) {
			t.Withdrawn = append(t.Withdrawn, w)
		}
	}
	if len(addons) == 0 {
		addons = ch.Names()
	}
	for _, name := range addons {
		if ch.Index.Addon(name) == nil {
			return nil, fmt.Errorf("channel %s has no add-on named %s", ch.Head.Channel, name)
		}
		row := TableRow{name, map[string]string{}, ch.Entries(name)}
		for _, minor := range minors {
			if pick, err := routes.PickFor(ch, name, minor); err == nil {
				row.Picks[minor.String()] = pick.Version
			}
		}
		t.Addons = append(t.Addons, row)
	}
	return t, nil
}

func printMatrix(p *printer, t *ChannelTable) {
	var columns [][]string
	for i, minor := range t.Kubernetes {
		differs := func(r TableRow) bool { return r.version(minor) != r.version(t.Kubernetes[i-1]) }
		if i == 0 || slices.ContainsFunc(t.Addons, differs) {
			columns = append(columns, nil)
		}
		columns[len(columns)-1] = append(columns[len(columns)-1], minor)
	}
	header := []string{"ADD-ON"}
	for _, column := range columns {
		header = append(header, span(column))
	}
	p.row(header...)
	for _, r := range t.Addons {
		cells := []string{r.Name}
		for _, column := range columns {
			cells = append(cells, cmp.Or(r.version(column[0]), "-"))
		}
		p.row(cells...)
	}
}

// printVersions lists all versions, or else those that are held back.
func printVersions(p *printer, t *ChannelTable, all bool) {
	var rows [][]string
	for _, r := range t.Addons {
		picked := slices.Collect(maps.Values(r.Picks))
		for _, e := range r.Entries {
			var state string
			switch {
			case e.Yanked != nil:
				state = "yanked: " + e.Yanked.Reason
			case e.Halt != nil:
				state = "halted: " + e.Halt.Reason
			case e.Rollout != nil:
				state = fmt.Sprintf("rolled out to %d%%", *e.Rollout)
			case !all:
				continue
			case slices.Contains(picked, e.Version):
				state = "offered"
			}
			rows = append(rows, []string{e.Pick(r.Name).String(), e.Kubernetes.String(), state})
		}
	}
	for _, w := range t.Withdrawn {
		state := "yanked and removed: "
		if w.Purged {
			state = "purged: "
		}
		rows = append(rows, []string{w.Addon + "@" + w.Version, "-", state + w.Reason})
	}
	if len(rows) > 0 {
		p.linef("")
		p.row("VERSION", "KUBERNETES", "STATE")
	}
	for _, row := range rows {
		p.row(row...)
	}
}
