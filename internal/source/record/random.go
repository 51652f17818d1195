package record

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/pkg/bundle"
)

const (
	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// punctuation is the rest of what randAscii draws from.
	punctuation = " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

var uuid = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// randomLike describes a generator that could have made both values. Two
// samples can lack a class of characters by chance, so a narrow alphabet is
// taken only where the chart's text calls for it too.
func (r *recorder) randomLike(values [2]string) (_ bundle.Random, ok bool) {
	first, second := values[0], values[1]
	if len(first) != len(second) {
		return bundle.Random{}, false
	} else if uuid.MatchString(first) && uuid.MatchString(second) {
		return bundle.Random{Format: "uuid"}, true
	} else if sharesAnEnd(strings.TrimRight(first, "="), strings.TrimRight(second, "=")) {
		return bundle.Random{}, false
	}
	calls := func(function string, length int) bool {
		pattern := fmt.Sprintf(`\b%s\b(\s+%d\b|\s*[^\s\d]|\s*$)`, function, length)
		return slices.ContainsFunc(r.Charts, func(c *helm.Chart) bool { return c.Calls(function, pattern) })
	}
	within := func(alphabet string) bool { return strings.Trim(first+second, alphabet) == "" }
	plainFirst, err1 := base64.StdEncoding.DecodeString(first)
	plainSecond, err2 := base64.StdEncoding.DecodeString(second)
	if n := len(plainFirst); err1 == nil && err2 == nil {
		isText := strings.Trim(string(plainFirst)+string(plainSecond), digits+lower+upper+punctuation) == ""
		if calls("randBytes", n) || (isText && n > 6) {
			return bundle.Random{Length: n, Format: "base64"}, true
		}
	}
	n := len(first)
	letters := upper + lower
	if within(digits+lower) && calls("lower", 0) {
		letters = lower
	} else if within(digits+upper) && calls("upper", 0) {
		letters = upper
	}
	switch {
	case within(digits) && (calls("randNumeric", n) || calls("randInt", 0) || n > 8):
		return bundle.Random{Length: n, Alphabet: digits}, true
	case within(digits+"abcdef") && n > 8:
		return bundle.Random{Length: n, Alphabet: digits + "abcdef"}, true
	case within(letters) && calls("randAlpha", n):
		return bundle.Random{Length: n, Alphabet: letters}, true
	case within(digits+letters) && letters != upper+lower:
		return bundle.Random{Length: n, Alphabet: letters + digits}, true
	case calls("randAscii", n) && (!within(digits+letters) || !calls("randAlphaNum", n)):
		return bundle.Random{Length: n, Alphabet: upper + lower + digits + punctuation}, true
	}
	return bundle.Random{Length: n}, within(digits + letters)
}

// sharesAnEnd reports whether two strings start or end alike for longer than chance would have it.
func sharesAnEnd(a, b string) bool {
	const n = 6
	return min(len(a), len(b)) > n && (a[:n] == b[:n] || a[len(a)-n:] == b[len(b)-n:])
}
