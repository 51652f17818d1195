package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// maxVersionLength is the longest tag that a registry takes.
const maxVersionLength = 128

// NormalizeVersion returns the one spelling of a version that catalogs use:
// v1.2-RC1 becomes 1.2.0-rc1.
func NormalizeVersion(version string) (string, error) {
	if version == "" {
		return "", errors.New("the version is empty")
	}
	normal := strings.ToLower(strings.TrimSpace(version))
	if len(normal) <= maxVersionLength+len("v") {
		parsed, err := semver.NewVersion(normal)
		if err != nil {
			return "", fmt.Errorf("version %q is not a semantic version such as 1.2.3, 1.2.3-rc.1 or 1.2.3+2", version)
		}
		normal = parsed.String()
	}
	if len(normal) > maxVersionLength {
		return "", fmt.Errorf("version %.40q... is %d characters long, and a registry tag holds %d",
			version, len(normal), maxVersionLength)
	}
	// The operator routes spell + as --, which must read back one way only.
	for _, clash := range []string{"--", "-+", "+-"} {
		if strings.Contains(normal, clash) {
			return "", fmt.Errorf("version %q contains %q, which operator URLs cannot tell from a +: "+
				"remove the extra '-'", version, clash)
		}
	}
	return normal, nil
}

// CompareVersions orders two normalised versions as cmp.Compare does. Build
// metadata breaks ties: 1.2.3 < 1.2.3+2 < 1.2.3+10.
func CompareVersions(a, b string) int {
	// Channels sort many thousands of versions, so this works on the text
	// and allocates nothing.
	restA, buildA, _ := strings.Cut(a, "+")
	restB, buildB, _ := strings.Cut(b, "+")
	coreA, preA, _ := strings.Cut(restA, "-")
	coreB, preB, _ := strings.Cut(restB, "-")
	if order := compareIdentifiers(coreA, coreB); order != 0 {
		return order
	}
	if (preA == "") != (preB == "") {
		return cmp.Compare(len(preB), len(preA)) // a release follows its pre-releases
	}
	if order := compareIdentifiers(preA, preB); order != 0 {
		return order
	}
	return cmp.Or(compareIdentifiers(buildA, buildB), strings.Compare(a, b))
}

// compareIdentifiers orders dotted lists as semver orders pre-releases.
func compareIdentifiers(a, b string) int {
	for a != "" && b != "" {
		var x, y string
		x, a, _ = strings.Cut(a, ".")
		y, b, _ = strings.Cut(b, ".")
		switch numberX, numberY := isNumber(x), isNumber(y); {
		case numberX && numberY:
			x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
			if len(x) != len(y) {
				return cmp.Compare(len(x), len(y))
			}
		case numberX:
			return -1
		case numberY:
			return 1
		}
		if order := strings.Compare(x, y); order != 0 {
			return order
		}
	}
	return cmp.Compare(len(a), len(b))
}

func isNumber(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return s != ""
}

// Tag spells a version for registry tags and paths, which cannot hold a +.
func Tag(version string) string { return strings.ReplaceAll(version, "+", "_") }

// VersionOfTag undoes Tag. It reports false for tags that Tag cannot have
// written, such as latest, v1.2 and those of signatures.
func VersionOfTag(tag string) (string, bool) {
	version, err := NormalizeVersion(strings.ReplaceAll(tag, "_", "+"))
	if err != nil || Tag(version) != tag {
		return "", false
	}
	return version, true
}
