package document

import (
	"fmt"
	"strings"
)

// Nearest returns the known name that got is most likely a misspelling of, or
// "" if none is near enough.
func Nearest(got string, known []string) string {
	nearest, least := "", max(2, len(got)/3)+1
	for _, name := range known {
		// The distance is at least the difference in length, which spares most comparisons.
		if len(name) > 2 && max(len(name)-len(got), len(got)-len(name)) < least {
			if d := editDistance(got, name); d < least {
				nearest, least = name, d
			}
		}
	}
	return nearest
}

// suggest names the known field that is nearest to a misspelt one. Where none
// is near, the reader needs the whole list as well.
func suggest(got string, known []string) string {
	if len(known) == 0 {
		return "no fields belong here"
	}
	const longestCompared = 64
	got = strings.ToLower(got[:min(len(got), longestCompared)])
	var nearest string
	least := -1
	for _, name := range known {
		if d := editDistance(got, strings.ToLower(name)); least < 0 || d < least {
			nearest, least = name, d
		}
	}
	if least <= max(2, len(nearest)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return fmt.Sprintf("the nearest is %q, of %s", nearest, strings.Join(known, ", "))
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
