package server

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// A server that verifies does so for clients that cannot, such as kubectl. It loads
// an expired head like any other, and refuses only the requests that pick from it.

// staleWindow is how long [store.CacheBriefly] lets a cache answer in place of a 503.
const staleWindow = 24*time.Hour + 30*time.Second

// expiryOf returns when the server stops picking from head, or zero for never.
func (s *Server) expiryOf(head *channel.Head) time.Time {
	if !s.source.verifies || head.Expires.IsZero() {
		return time.Time{}
	}
	return head.Expires.Add(time.Duration(s.cfg.Trust.AllowExpiredFor))
}

func (c *channelState) expiredAt(t time.Time) bool {
	return !c.expires.IsZero() && !t.Before(c.expires)
}

// checkExpiry is the refresher's report of an expired head.
func (c *channelState) checkExpiry() error {
	if !c.expiredAt(time.Now()) {
		return nil
	}
	return fmt.Errorf(`%w at %s; have the publisher run "bundlectl channel sign"`,
		trust.ErrExpired, c.Head.Expires.UTC().Format(time.RFC3339))
}

// checkPicking refuses a request that would pick from an expired head. Before that
// it reports whether the head expires soon, so that no cache may outlast it.
func (c *channelState) checkPicking(now time.Time) (expiring bool, err error) {
	if c.expiredAt(now) {
		return false, httpError(http.StatusServiceUnavailable,
			`channel %s expired at %s: its publisher must run "bundlectl channel sign"`,
			c.Head.Channel, c.Head.Expires.UTC().Format(time.RFC3339)).withType(typeExpired)
	}
	return c.expiredAt(now.Add(staleWindow)), nil
}

func withoutStale(cacheControl string) string {
	fresh, _, _ := strings.Cut(cacheControl, ", stale-if-error")
	return fresh
}
