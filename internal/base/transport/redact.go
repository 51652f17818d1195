package transport

import (
	"net/url"
	"strings"
)

// Redact spells an address for records and errors. It drops the user, in whose
// place a token may stand, the password, and the query, which may be a signature.
func Redact(address string) string {
	if scheme, rest, found := strings.Cut(address, "://"); found {
		authority := rest // if it does not parse, a password may hold a / or a ?
		if _, err := url.Parse(address); err == nil {
			authority = rest[:strings.IndexAny(rest+"/", "/?")]
		}
		address = scheme + "://" + rest[strings.LastIndexByte(authority, '@')+1:]
	}
	address, _, _ = strings.Cut(address, "?")
	return address
}
