package cli

import (
	"errors"
	"strings"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// hint names the flag that gets a user past an error. The packages below this
// one know no flags, so they mark such errors and leave the wording here.
type hint struct {
	err  error
	text string
}

var hints = []hint{
	{trust.ErrExpired, "Behind an air gap, --allow-expired-for accepts a head past its expiry."},
	{client.ErrTooLarge, "Raise --max-index-bytes, for every reader and writer of the channel."},
	{publish.ErrImmutable, "Raise the version, or pass --repack to take the next build number."},
	{publish.ErrUnmet, "To write it anyway, pass --force."},
	{publish.ErrUnfinished, "Pass --percent; --percent 100 offers it to all."},
	{publish.ErrNoKey, "Pass --key, or set BUNDLECTL_KEY."},
	{publish.ErrOtherKey, "Pass the key that signed it with --key, or its public key with --trust."},
	{publish.ErrBadChange, `Or discard it with "bundlectl channel sign CHANNEL --drop-pending".`},
	{publish.ErrBehind, "Give a catalog that starts afresh a new --origin. To write it anyway, pass --force."},
	{publish.ErrConfigType, "If the registry takes only well-known config types, pass --standard-config-type."},
}

// addHint is for the init function of the command that has the flag.
func addHint(err error, text string) { hints = append(hints, hint{err, text}) }

// withHints returns an error's text, and then a line for each way out.
func withHints(err error) string {
	lines := []string{strings.TrimSpace(err.Error())}
	for _, h := range hints {
		if errors.Is(err, h.err) {
			lines = append(lines, h.text)
		}
	}
	return strings.Join(lines, "\n")
}
