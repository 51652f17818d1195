package cli

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/channel"
)

// ChannelLog is what `channel log -o json` prints.
type ChannelLog struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Channel    string `json:"channel"`
	// Heads is newest first.
	Heads []LoggedHead `json:"heads"`
}

// LoggedHead is one step in a channel's history.
type LoggedHead struct {
	Sequence    uint64          `json:"sequence"`
	Time        time.Time       `json:"time"`
	Changes     []channel.Event `json:"changes"`
	MoreChanges int             `json:"moreChanges,omitempty"`
}

func newChannelLog(a *app) *cobra.Command {
	var f readFlags
	var limit int
	cmd := &cobra.Command{
		Use:     "log CHANNEL",
		Short:   "Show what changed in a channel, who signed it and why",
		Example: `  bundlectl channel log stable --limit 5`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			f.channel = args[0]
			r, err := f.open(ctx, a)
			if err != nil {
				return err
			}
			defer r.close(ctx)
			latest, err := r.Head(ctx, f.channel)
			if err != nil {
				return err
			}
			log := ChannelLog{APIVersion: document.APIVersion, Kind: "ChannelLog", Channel: f.channel}
			for h, err := range r.History(ctx, latest) {
				if err != nil {
					return err
				}
				log.Heads = append(log.Heads, LoggedHead{h.Sequence, h.Time, h.Events(), h.MoreChanges})
				if len(log.Heads) == limit && h.Previous != nil {
					a.notef("there are earlier heads; --limit 0 shows them all")
					break
				}
			}
			return a.report(log, func(p *printer) { printLog(p, log) })
		},
	}
	f.addWithoutChannel(cmd)
	cmd.Flags().IntVar(&limit, "limit", 50, "show at most this `number` of heads; 0 is all")
	return cmd
}

func printLog(p *printer, log ChannelLog) {
	p.row("SEQUENCE", "TIME", "KEY", "CHANGE")
	for _, h := range log.Heads {
		sequence, when := strconv.FormatUint(h.Sequence, 10), clock(h.Time)
		for _, e := range h.Changes {
			p.row(sequence, when, cmp.Or(strings.Join(e.Keys, ","), "-"), e.String())
			sequence, when = "", ""
		}
		if h.MoreChanges > 0 {
			p.row("", "", "", "and "+count(h.MoreChanges, "more change"))
		}
		if len(h.Changes) == 0 {
			p.row(sequence, when, "-", "nothing")
		}
	}
}
