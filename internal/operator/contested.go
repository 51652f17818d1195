package operator

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"bundlectl.dev/internal/cluster/apply"
)

// A field is contested once it was set back contestLimit times, with less than
// contestWindow between one time and the next.
const (
	contestLimit  = 3
	contestWindow = 15 * time.Minute
	// contestPause keeps the operator and the other manager from flooding the API server.
	contestPause = 10 * time.Second
)

// reverts counts how often each field was set back.
type reverts map[string]revert

type revert struct {
	count int
	last  time.Time
}

func (r reverts) add(result *apply.Result, now time.Time) {
	for _, change := range result.Changes {
		for _, drift := range change.Reverted {
			field := fmt.Sprintf("%s of %s, which %s keeps changing", drift.Path, change.Ref, drift.Manager)
			r[field] = revert{r[field].count + 1, now}
		}
	}
}

// contested describes the first few contested fields.
func (r reverts) contested(now time.Time) (fields []string) {
	maps.DeleteFunc(r, func(_ string, v revert) bool { return now.Sub(v.last) > contestWindow })
	for _, field := range slices.Sorted(maps.Keys(r)) {
		if r[field].count >= contestLimit && len(fields) < 20 {
			fields = append(fields, field)
		}
	}
	return fields
}
