package web

import (
	"time"

	"bundlectl.dev/pkg/channel"
)

// State is the catalog as one request sees it.
type State struct {
	// Channels is sorted by name.
	Channels []*Channel
	// Unloaded names the channels that could not be read or verified.
	Unloaded []string
	// Loading is set until the catalog has been read.
	Loading bool
}

// Channel is a channel with every entry list loaded, and what the server knows of it.
type Channel struct {
	*channel.Channel
	// Verified is set if the server checked the head's signature.
	Verified bool
	// Closed is set if the server picks nothing from the channel, since its head has expired.
	Closed bool
	// Refused, if set, says what is wrong with the catalog's head, in whose place this one is served.
	Refused string
}

// Expired reports whether readers that verify refuse the head by now.
func (c *Channel) Expired() bool { return !c.Head.Expires.IsZero() && time.Now().After(c.Head.Expires) }

// Badge says how far the channel can be trusted.
func (c *Channel) Badge() badge {
	switch {
	case c.Expired():
		return badge{"expired", "bad"}
	case c.Refused != "":
		return badge{"refused", "bad"}
	case c.Verified:
		return badge{"verified", "good"}
	case c.Head.Signed:
		return badge{"signed", "good"}
	}
	return badge{"unsigned", "plain"}
}
