package manifest

import (
	"regexp"
	"strings"
)

var ociURL = regexp.MustCompile(`oci://[\w.:@/-]*\w`)

// artifacts passes the declared images behind oci:// through s.to. The URL may
// stop short of the tag or the name, which other fields then give.
func (s scanner) artifacts(text string) string {
	if len(s.extra) == 0 || !strings.Contains(text, "oci://") {
		return text
	}
	return ociURL.ReplaceAllStringFunc(text, func(url string) string {
		for _, ref := range s.extra {
			rest, found := strings.CutPrefix(ref, strings.TrimPrefix(url, "oci://"))
			if !found || rest != "" && strings.IndexAny(rest, ":@/") != 0 {
				continue
			}
			if moved, ok := strings.CutSuffix(s.to(ref), rest); ok {
				return "oci://" + moved
			}
		}
		return url
	})
}
