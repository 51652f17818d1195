package kube

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

const maxRangeLength = 1024

// ParseRange reads a range as Helm's kubeVersion spells it: ">=1.25 <1.31",
// "1.25 - 1.30", "~1.27", "1.30" (that minor), "1.25+", with "||" between
// alternatives. "<=1.27" includes 1.27.9, and no bound needs a "-0" to admit
// a vendor's builds. The empty string is Any; a range that holds nothing is an
// error.
func ParseRange(s string) (Range, error) {
	if strings.TrimSpace(s) == "" {
		return Any(), nil
	}
	if len(s) > maxRangeLength {
		return nil, fmt.Errorf("%.40q… is %w: it is longer than %d characters", s, ErrInvalidRange, maxRangeLength)
	}
	var r Range
	for alternative := range strings.SplitSeq(s, "||") {
		all, err := parseConditions(alternative)
		if err != nil {
			return nil, fmt.Errorf(`%q is %w: %w; write it like ">=1.25" or ">=1.25 <=1.31"`, s, ErrInvalidRange, err)
		}
		r = r.Union(all)
	}
	if r.IsEmpty() {
		return nil, fmt.Errorf("%w is in the range %q: all of its conditions must hold at once, "+
			`and "||" separates alternatives`, ErrEmptyRange, s)
	}
	return r, nil
}

const operatorCharacters = "<>=!~^"

// parseConditions reads conditions that must all hold.
func parseConditions(s string) (Range, error) {
	words := strings.Fields(strings.ReplaceAll(s, ",", " "))
	if len(words) == 0 {
		return nil, errors.New("a condition is missing")
	}
	r := Any()
	for len(words) > 0 {
		if len(words) >= 3 && words[1] == "-" {
			words[0], words[1] = ">="+words[0], "<="
		}
		version := strings.TrimLeft(words[0], operatorCharacters)
		operator := strings.TrimSuffix(words[0], version)
		if version == "" && len(words) > 1 {
			words = words[1:]
			version = words[0]
		}
		words = words[1:]
		condition, err := parseCondition(operator, version)
		if err != nil {
			return nil, err
		}
		for _, in := range condition {
			if max(in.From.Minor, in.From.Patch, in.Before.Minor, in.Before.Patch) > math.MaxUint16 {
				return nil, fmt.Errorf("%q is too high", version) // its end could not be read back
			}
		}
		r = r.Intersect(normalize(condition))
	}
	return r, nil
}

func parseCondition(operator, version string) ([]Interval, error) {
	if version == "" {
		return nil, fmt.Errorf("%q has no version after it", operator)
	}
	numbers, suffix, ok := cutSuffix(version)
	first, parts := parseNumbers(numbers)
	if !ok || parts < 0 {
		return nil, fmt.Errorf("%q is not a version", version)
	}
	// Read as a version with a suffix, this would silently mean its first minor.
	rest := strings.TrimPrefix(strings.TrimPrefix(suffix, "-"), "v")
	if strings.HasPrefix(rest, "1.") && suffix[0] == '-' {
		return nil, fmt.Errorf("the \"-\" in %q needs a space on each side", version)
	}
	// What was written stands for the releases from first up to past.
	past := [...]Version{
		pastLastRelease,
		{first.Major + 1, 0, 0},
		{first.Major, first.Minor + 1, 0},
		{first.Major, first.Minor, first.Patch + 1},
	}[parts]
	if first.Compare(firstRelease) < 0 {
		first = firstRelease // as an upper bound, the zero Version would mean none
	}
	if parts == 3 && suffix == "-0" && (operator == ">" || operator == "<=" || operator == "=<") {
		past = first // 1.28.0-0 is Helm's way to say "just before 1.28.0"
	}
	switch operator {
	case "":
		if suffix == "+" {
			return []Interval{{From: first}}, nil
		}
		return []Interval{{first, past}}, nil
	case "=", "==":
		return []Interval{{first, past}}, nil
	case "!=":
		return []Interval{{Before: first}, {From: past}}, nil
	case ">=", "=>":
		return []Interval{{From: first}}, nil
	case ">":
		return []Interval{{From: past}}, nil
	case "<":
		return []Interval{{Before: first}}, nil
	case "<=", "=<":
		return []Interval{{Before: past}}, nil
	case "~", "~>":
		if parts == 3 {
			past = Version{first.Major, first.Minor + 1, 0}
		}
		return []Interval{{first, past}}, nil
	case "^":
		return []Interval{{first, Version{first.Major + 1, 0, 0}}}, nil
	}
	return nil, fmt.Errorf("%q is not an operator", operator)
}
