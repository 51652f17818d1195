package server

import (
	"bytes"
	"context"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/channel"
)

// channelState is one state of a channel, with all its entries.
type channelState struct {
	*channel.Channel
	// current holds the bundles that some cluster is offered, by digest.
	current map[digest.Digest]channel.Pick
	// documents holds the head, the index and the entry lists as stored.
	documents map[digest.Digest]compressed
	// head is the response that holds the head.
	head *response
	// expires is when requests stop picking from the channel, or zero for never.
	expires time.Time
	// rollouts holds, by add-on, the unfinished rollouts that can change what a
	// cluster gets when it asks for it. Those of the whole channel are under "".
	rollouts map[string][]rollout
}

// newChannelState takes over ch, whose lists are either fresh or shared with old.
func newChannelState(ch *channel.Channel, old *channelState) *channelState {
	state := &channelState{Channel: ch, documents: map[digest.Digest]compressed{
		digest.FromBytes(ch.Head.Raw): compressDocument(ch.Head.Raw),
		ch.Head.Index.Digest:          compressDocument(ch.Index.Raw),
	}}
	for _, a := range ch.Index.Addons {
		list := ch.Lists[a.Name]
		if old != nil && old.Lists[a.Name] == list {
			state.documents[a.Digest] = old.documents[a.Digest]
		} else {
			state.documents[a.Digest] = compressDocument(list.Raw)
			compact(list)
		}
	}
	state.current = currentPicks(ch)
	state.rollouts = rolloutsByAddon(ch)
	return state
}

// compressed is a gzipped document. Most lists are seldom asked for as stored,
// but must be there when the catalog is not.
type compressed []byte

func compressDocument(data []byte) compressed { return slices.Clone(compress(data)) }

func (c compressed) decompress(context.Context) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(c))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// compact drops a list's stored form, and lets neighbouring versions share what
// they have in common, which is most of an entry.
func compact(list *channel.EntryList) {
	list.Raw, list.Entries = nil, slices.Clone(list.Entries)
	for i := 1; i < len(list.Entries); i++ {
		e, previous := &list.Entries[i], &list.Entries[i-1]
		if e.Description == previous.Description {
			e.Description = previous.Description
		}
		if reflect.DeepEqual(&e.Fit, &previous.Fit) {
			e.Fit = previous.Fit
		}
		if slices.Equal(e.Serves, previous.Serves) && slices.Equal(e.Needs, previous.Needs) {
			e.Serves, e.Needs = previous.Serves, previous.Needs
		}
	}
}
