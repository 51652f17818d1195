package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/pkg/channel"
)

// snapshot is one state of the catalog. It never changes.
type snapshot struct {
	catalog  *channel.Catalog
	channels map[string]*channelState
	// unloaded names the channels that are there, but have never been read well.
	unloaded []string
}

func (s *snapshot) names() []string { return slices.Sorted(maps.Keys(s.channels)) }

func (s *snapshot) isMirror() bool { return s.catalog.Role == channel.Mirror }

func (s *snapshot) channel(name string) (*channelState, error) {
	switch ch := s.channels[name]; {
	case ch != nil:
		return ch, nil
	case slices.Contains(s.unloaded, name):
		return nil, httpError(http.StatusServiceUnavailable,
			"channel %s could not be read or verified: the server's log says why", name)
	case len(s.channels) == 0:
		return nil, httpError(http.StatusNotFound, "there is no channel %q: this catalog has none yet", name)
	}
	return nil, httpError(http.StatusNotFound, "there is no channel %q: this catalog has %s", name,
		strings.Join(s.names(), ", "))
}

// entry returns one version from any channel that has it, or nil.
func (s *snapshot) entry(addon, version string) *channel.Entry {
	var found *channel.Entry
	var foundIn string
	for name, ch := range s.channels {
		if e := ch.Entry(addon, version); e != nil && (found == nil || name < foundIn) {
			found, foundIn = e, name
		}
	}
	return found
}

func (s *snapshot) hasAddon(name string) bool {
	for _, ch := range s.channels {
		if ch.Lists[name] != nil {
			return true
		}
	}
	return false
}

// purges counts the records of versions whose content was deleted. A mirror has them only in its channels.
func (s *snapshot) purges() (n int) {
	if s.catalog != nil {
		n = len(s.catalog.Purged)
	}
	for _, ch := range s.channels {
		for _, w := range ch.Index.Withdrawn {
			if w.Purged {
				n++
			}
		}
	}
	return n
}

// document returns nil for a digest that is no channel's.
func (s *snapshot) document(d digest.Digest) compressed {
	for _, ch := range s.channels {
		if data := ch.documents[d]; data != nil {
			return data
		}
	}
	return nil
}
