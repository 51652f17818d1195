package mirror

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/pkg/channel"
)

// checkDistinct refuses a source that is the destination under another name.
// Two names of one host are found out by the lease, in [run.checkLeaseUnshared].
func (r *run) checkDistinct() error {
	from, to := r.from.String(), r.to.String()
	fromInfo, fromErr := os.Stat(from)
	toInfo, toErr := os.Stat(to)
	if from == to || fromErr == nil && toErr == nil && os.SameFile(fromInfo, toInfo) || r.servesDestination() {
		return r.sameCatalog()
	}
	return nil
}

// servesDestination reports whether the source is a server in front of the
// destination, an origin. No other origin has its heads, and no receipt of a copy.
func (r *run) servesDestination() bool {
	overHTTP := strings.HasPrefix(r.from.String(), "http://") || strings.HasPrefix(r.from.String(), "https://")
	if !overHTTP || !r.looksAlike() || r.before.catalog.Role != channel.Origin || r.before.receipt.Kind != "" {
		return false
	}
	return !slices.ContainsFunc(r.source.names(), func(name string) bool {
		return r.before.ids[name] != r.source.ids[name]
	})
}

func (r *run) looksAlike() bool {
	from, to := r.source.catalog, r.before.catalog
	return to != nil && from.Role == to.Role && from.Origin == to.Origin
}

func (r *run) checkLeaseUnshared(lease *receipt.Lease) error {
	if r.looksAlike() && lease.IsHeldIn(r.from) {
		return r.sameCatalog()
	}
	return nil
}

func (r *run) sameCatalog() error {
	return fmt.Errorf("%s and %s are %w", r.from, r.to, ErrSameCatalog)
}
