package bundle

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Constraint is a set of add-on versions. Its zero value allows every version.
type Constraint struct {
	text         string
	exact        string
	alternatives []alternative
}

// alternative is one side of a ||.
type alternative struct {
	ranges *semver.Constraints
	// builds are the terms that name build metadata, which semver ranges ignore.
	builds []buildTerm
	// bounds is ranges without its != terms.
	bounds *semver.Constraints
	// text is the alternative as it was written.
	text string
}

type buildTerm struct{ operator, version string }

const maxConstraintLength = 512

var (
	exactVersion = regexp.MustCompile(`^=?\s*(v?\d+\.\d+\.\d+([-+][-+.0-9a-z]*)?)$`)
	prerelease   = regexp.MustCompile(`(\d[.\d]*)-[0-9a-z]`)
	notEqual     = regexp.MustCompile(`!=\s*[^\s,]+`)
	buildBound   = regexp.MustCompile(`(>=|<=|!=|>|<|=|\^|~)?\s*(v?\d[-.0-9a-z]*\+[-.0-9a-z]+)`)
)

// ParseConstraint reads a range such as ">=1.2 <2", "^1.2", "1.2" (any 1.2.x)
// or "1.x || 3.x". The empty string allows every version. A full version is
// exact: 1.2.3 allows its variants, and not 1.2.3+2. Pre-releases count like
// other versions, but a range that ends before 3.0.0 ends before 3.0.0-rc.1 too.
func ParseConstraint(text string) (Constraint, error) {
	c := Constraint{text: strings.TrimSpace(text)}
	if len(c.text) > maxConstraintLength {
		return Constraint{}, fmt.Errorf("version range %.40q... is longer than %d characters",
			text, maxConstraintLength)
	}
	lower := strings.ToLower(c.text)
	if lower == "" || lower == "*" {
		return c, nil
	}
	if match := exactVersion.FindStringSubmatch(lower); match != nil {
		var err error
		c.exact, err = NormalizeVersion(match[1])
		return c, err
	}
	for part := range strings.SplitSeq(lower, "||") {
		alt, err := parseAlternative(strings.TrimSpace(part))
		if err != nil {
			return Constraint{}, fmt.Errorf("%q is not a version or a range such as 1.2.3, \">=1.2 <2\" or 1.x", text)
		}
		c.alternatives = append(c.alternatives, alt)
	}
	return c, nil
}

func parseAlternative(text string) (alt alternative, err error) {
	alt.text = text
	if _, err := semver.NewConstraint(text); err != nil {
		return alt, err
	}
	if match := exactVersion.FindStringSubmatch(text); match != nil {
		version, err := NormalizeVersion(match[1])
		alt.builds = []buildTerm{{"=", version}}
		return alt, err
	}
	if !strings.Contains(text, " - ") {
		text = buildBound.ReplaceAllStringFunc(text, func(term string) string {
			match := buildBound.FindStringSubmatch(term)
			version, versionErr := NormalizeVersion(match[2])
			switch {
			case versionErr != nil:
				return term
			case match[1] == "^" || match[1] == "~":
				alt.builds = append(alt.builds, buildTerm{">=", version})
				return term
			}
			alt.builds = append(alt.builds, buildTerm{match[1], version})
			return " >=0.0.0-0"
		})
	}
	if alt.ranges, err = semver.NewConstraint(text); err != nil {
		return alt, err
	}
	if alt.bounds, err = semver.NewConstraint(notEqual.ReplaceAllString(text, ">=0.0.0-0")); err != nil {
		return alt, err
	}
	alt.ranges.IncludePrerelease, alt.bounds.IncludePrerelease = true, true
	return alt, nil
}

// Allows reports whether a normalised version is in the set.
func (c Constraint) Allows(version string) bool {
	if c.exact != "" {
		return version == c.exact || BaseVersion(version) == c.exact
	}
	if len(c.alternatives) == 0 {
		return true
	}
	parsed, err := semver.StrictNewVersion(version)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(c.alternatives, func(alt alternative) bool {
		for _, term := range alt.builds {
			if !term.allows(version) {
				return false
			}
		}
		return alt.ranges == nil || alt.ranges.Check(parsed) && !alt.endsAt(parsed)
	})
}

// endsAt reports whether v is a pre-release of the version before which the
// range ends. A range that names such a pre-release itself means what it says.
func (alt alternative) endsAt(v *semver.Version) bool {
	if v.Prerelease() == "" {
		return false
	}
	release := semver.New(v.Major(), v.Minor(), v.Patch(), "", "")
	return !alt.bounds.Check(release) && !alt.namesPrerelease(release)
}

func (alt alternative) namesPrerelease(of *semver.Version) bool {
	return slices.ContainsFunc(prerelease.FindAllStringSubmatch(alt.text, -1), func(match []string) bool {
		named, err := semver.NewVersion(match[1])
		return err == nil && named.Equal(of)
	})
}

func (t buildTerm) allows(version string) bool {
	if BaseVersion(t.version) == t.version {
		version = BaseVersion(version)
	}
	order := CompareVersions(version, t.version)
	switch t.operator {
	case ">=":
		return order >= 0
	case ">":
		return order > 0
	case "<=":
		return order <= 0
	case "<":
		return order < 0
	case "!=":
		return order != 0
	}
	return order == 0
}

// Exact returns the one version that the constraint allows, if it names one.
func (c Constraint) Exact() (string, bool) { return c.exact, c.exact != "" }

// String returns the constraint as it was written.
func (c Constraint) String() string { return c.text }
