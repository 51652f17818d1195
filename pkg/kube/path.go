package kube

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// fieldPath leads from the top of an object to one of its values.
type fieldPath []step

// step is a key, or an index where that is not negative.
type step struct {
	key   string
	index int
	// from is the object that has the key.
	from map[string]any
}

func (p *fieldPath) pushKey(from map[string]any, key string) { *p = append(*p, step{key, -1, from}) }
func (p *fieldPath) pushIndex(i int)                         { *p = append(*p, step{index: i}) }
func (p *fieldPath) pop()                                    { *p = (*p)[:len(*p)-1] }

func (p fieldPath) String() string {
	var b strings.Builder
	odd := func(c rune) bool { return c == '.' || c == ' ' || !strconv.IsPrint(c) }
	for _, s := range p {
		switch {
		case s.index >= 0:
			fmt.Fprintf(&b, "[%d]", s.index)
		case s.key == "" || strings.ContainsFunc(s.key, odd):
			fmt.Fprintf(&b, "[%q]", s.key)
		default:
			b.WriteString("." + s.key)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

var indexPattern = regexp.MustCompile(`\[[0-9*]*\]`)

// endsWith reports whether the path ends in some dotted keys. Indices do not count.
func (p fieldPath) endsWith(keys string) bool {
	plain := func(path string) string {
		return "." + strings.TrimPrefix(indexPattern.ReplaceAllString(path, ""), ".")
	}
	return strings.HasSuffix(plain(p.String()), plain(keys))
}

// holder returns the object that has the path's last key or, n keys further up, one of its ancestors.
func (p fieldPath) holder(n int) map[string]any {
	for _, s := range slices.Backward(p) {
		if s.index >= 0 {
			continue
		}
		if n == 0 {
			return s.from
		}
		n--
	}
	return nil
}
