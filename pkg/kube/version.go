// Package kube knows Kubernetes versions: how clusters spell them, ranges of
// them, and in which of them each built-in kind and field exists. It works
// offline, from a generated table, and leaves talking to a cluster to others.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

var (
	// ErrInvalidVersion marks text that [ParseVersion] cannot read.
	ErrInvalidVersion = errors.New("not a Kubernetes version")
	// ErrInvalidRange marks text that [ParseRange] cannot read.
	ErrInvalidRange = errors.New("not a Kubernetes range")
	// ErrEmptyRange marks a range, or a set of objects, that no release fits.
	ErrEmptyRange = errors.New("no Kubernetes version")
)

// AnyPatch is the Patch of a Version that names a minor alone, such as 1.31.
const AnyPatch = -1

// Version is a Kubernetes release, or a whole minor where Patch is AnyPatch.
// The zero value stands for no version.
type Version struct{ Major, Minor, Patch int }

// Minor returns the whole minor 1.n.
func Minor(n int) Version { return Version{1, n, AnyPatch} }

// ParseVersion reads a cluster's version as it really comes: 1.31, v1.31.4,
// v1.31.4-eks-2d5f260, v1.31.4+k3s1, v1.34.0-rc.1 or 1.31+. The suffix is
// dropped: vendors put there what semver would take for a pre-release.
func ParseVersion(s string) (Version, error) {
	// A "+" that was not escaped in a URL query arrives as a space.
	numbers, _, ok := cutSuffix(strings.Replace(strings.TrimSpace(s), " ", "+", 1))
	v, parts := parseNumbers(numbers)
	if !ok || parts < 2 {
		return Version{}, fmt.Errorf("%.60q is %w: write it as 1.31, or as `kubectl version` gives it, "+
			"such as v1.31.4-eks-2d5f260", s, ErrInvalidVersion)
	}
	if v.Major != 1 {
		return Version{}, fmt.Errorf("%.60q is %w, which starts with \"1.\": "+
			"give the server version that `kubectl version` prints", s, ErrInvalidVersion)
	}
	if parts == 2 {
		v.Patch = AnyPatch
	}
	return v, nil
}

// cutSuffix splits "v1.31.4-eks" into "1.31.4" and "-eks".
func cutSuffix(s string) (numbers, suffix string, ok bool) {
	if s != "" && (s[0] == 'v' || s[0] == 'V') {
		s = s[1:]
	}
	i := strings.IndexAny(s, "-+")
	if i < 0 {
		return s, "", true
	}
	for _, c := range s[i:] {
		alphanumeric := '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !alphanumeric && !strings.ContainsRune(".-+_", c) {
			return "", "", false
		}
	}
	return s[:i], s[i:], s[i:] != "-"
}

// parseNumbers reads up to three dotted numbers, of which the last ones may be
// wildcards. It returns how many were numbers, or -1 for anything else.
func parseNumbers(s string) (v Version, parts int) {
	var n [3]int
	for i, more := 0, true; more; i++ {
		var part string
		part, s, more = strings.Cut(s, ".")
		if i == len(n) {
			return Version{}, -1
		}
		if part == "x" || part == "X" || part == "*" {
			continue
		}
		number, err := strconv.ParseUint(part, 10, 16)
		if err != nil || parts != i {
			return Version{}, -1
		}
		n[i] = int(number)
		parts++
	}
	return Version{n[0], n[1], n[2]}, parts
}

// String gives "1.31" for a minor alone and "1.31.4" for a release.
func (v Version) String() string {
	b := make([]byte, 0, 16)
	b = append(strconv.AppendInt(b, int64(v.Major), 10), '.')
	b = strconv.AppendInt(b, int64(v.Minor), 10)
	if v.Patch != AnyPatch {
		b = strconv.AppendInt(append(b, '.'), int64(v.Patch), 10)
	}
	return string(b)
}

// MinorOnly returns the whole minor that v belongs to.
func (v Version) MinorOnly() Version { return Version{v.Major, v.Minor, AnyPatch} }

// IsZero reports whether v stands for no version.
func (v Version) IsZero() bool { return v == Version{} }

// Compare orders versions. A minor alone comes before each of its releases.
func (v Version) Compare(o Version) int {
	return cmp.Or(cmp.Compare(v.Major, o.Major), cmp.Compare(v.Minor, o.Minor), cmp.Compare(v.Patch, o.Patch))
}

// MarshalText writes v as String does.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads any spelling that ParseVersion does.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v, err = ParseVersion(string(text))
	return err
}

// span returns the releases that v stands for.
func (v Version) span() Interval {
	if v.Patch == AnyPatch {
		return Interval{Version{v.Major, v.Minor, 0}, Version{v.Major, v.Minor + 1, 0}}
	}
	return Interval{v, Version{v.Major, v.Minor, v.Patch + 1}}
}
