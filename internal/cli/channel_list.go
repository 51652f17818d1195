package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// ChannelList is what `channel list -o json` prints.
type ChannelList struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Role       channel.Role   `json:"role"`
	Channels   []ChannelState `json:"channels"`
}

// ChannelState sums a channel up.
type ChannelState struct {
	Name     string    `json:"name"`
	Origin   string    `json:"origin"`
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	Expires  time.Time `json:"expires,omitzero"`
	// Keys are the ids that the head's signatures claim.
	Keys []string `json:"keys"`
	// Addons counts the channel's add-ons.
	Addons int `json:"addons"`
}

func stateOf(ch *channel.Channel) ChannelState {
	h := ch.Head
	return ChannelState{
		h.Channel, h.Origin, h.Sequence, h.Time, h.Expires, append([]string{}, h.Envelope.KeyIDs()...),
		len(ch.Index.Addons),
	}
}

func (s ChannelState) signing() string {
	if len(s.Keys) == 0 {
		return "unsigned"
	}
	text := "signed by " + strings.Join(s.Keys, ", ")
	if !s.Expires.IsZero() {
		text += " until " + clock(s.Expires)
	}
	return text
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

func newChannelList(a *app) *cobra.Command {
	var f readFlags
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List a catalog's channels",
		Example: `  bundlectl channel list --catalog oci://registry.example/addons`,
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			r, err := f.open(ctx, a)
			if err != nil {
				return err
			}
			defer r.close(ctx)
			catalog, err := r.store.Catalog(ctx)
			if errors.Is(err, client.ErrNotFound) {
				return layout.NoCatalog{At: r.store}
			} else if err != nil {
				return err
			}
			list := ChannelList{document.APIVersion, "ChannelList", catalog.Role, []ChannelState{}}
			for _, name := range catalog.Channels {
				head, err := r.Head(ctx, name)
				if errors.Is(err, client.ErrNotFound) {
					continue // its first head is still being written
				} else if err != nil {
					return err
				}
				ch, err := r.Load(ctx, head, nil)
				if err != nil {
					return err
				}
				list.Channels = append(list.Channels, stateOf(ch))
			}
			return a.report(list, func(p *printer) {
				p.row("CHANNEL", "SEQUENCE", "ADD-ONS", "CHANGED", "ORIGIN", "SIGNATURE")
				for _, s := range list.Channels {
					p.row(s.Name, strconv.FormatUint(s.Sequence, 10), strconv.Itoa(s.Addons), clock(s.Time), s.Origin,
						s.signing())
				}
			})
		},
	}
	f.addWithoutChannel(cmd)
	return cmd
}
