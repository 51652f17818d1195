package bundle

import (
	"fmt"
	"strconv"
	"strings"

	"bundlectl.dev/pkg/kube"
)

// A version whose objects depend on the Kubernetes version is published as several
// variants. Each has the version's build number, or 0, and then a label:
//
//	1.2.3 < 1.2.3+0.k8s-1-30-0 < 1.2.3+1 < 1.2.3+1.k8s-1-30-0
//
// So a repack outranks every variant of an earlier build.
const variantLabel = ".k8s-"

// VariantVersion names the variant of a version whose range starts at from.
func VariantVersion(version string, from kube.Version) string {
	return fmt.Sprintf("%s%s%d-%d-%d", numbered(version), variantLabel, from.Major, from.Minor, max(from.Patch, 0))
}

// WithBase returns base, or if version is a variant, the same variant of base.
func WithBase(version, base string) string {
	if BaseVersion(version) == version {
		return base
	}
	return numbered(base) + version[strings.LastIndex(version, variantLabel):]
}

// numbered adds the build number 0 to a version that has no higher one.
func numbered(version string) string {
	switch _, number := SplitBuild(version); {
	case number > 0:
		return version
	case strings.Contains(version, "+"):
		return version + ".0"
	}
	return version + "+0"
}

// BaseVersion returns the version that people call a variant by. Any other
// version is returned as it is.
func BaseVersion(version string) string {
	i := strings.LastIndex(version, variantLabel)
	if i < 0 {
		return version
	}
	base, from := version[:i], version[i+len(variantLabel):]
	if strings.Count(from, "-") != 2 || strings.Trim(from, "0123456789-") != "" {
		return version
	}
	cut := strings.LastIndexAny(base, "+.")
	switch {
	case !strings.Contains(base, "+") || !isNumber(base[cut+1:]):
		return version
	case base[cut+1:] == "0":
		return base[:cut]
	}
	return base
}

// SplitBuild returns all of a version that comes before its build number, and
// the number: "1.2.3+" and 0 for 1.2.3, "1.2.3+eks." and 4 for 1.2.3+eks.4.
func SplitBuild(version string) (stem string, number uint64) {
	if !strings.Contains(version, "+") {
		return version + "+", 0
	}
	cut := strings.LastIndexAny(version, "+.") + 1
	if number, err := strconv.ParseUint(version[cut:], 10, 63); err == nil {
		return version[:cut], number
	}
	return version + ".", 0
}
