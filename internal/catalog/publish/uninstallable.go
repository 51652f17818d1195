package publish

import (
	"cmp"
	"context"
)

// Uninstallable is a version whose requirements a channel does not meet.
type Uninstallable struct {
	// Ref is ADDON@VERSION.
	Ref, Channel, Reason string
}

// Uninstallable returns the items for which Push would refuse unless forced, so
// that a caller can push the others. It writes nothing.
func (w *Writer) Uninstallable(ctx context.Context, items []Item, opts PushOptions) ([]Uninstallable, error) {
	uploads, err := distinct(items)
	if err != nil {
		return nil, err
	}
	given := picksOf(uploads)
	if err := w.compareAll(ctx, uploads, opts); err != nil {
		return nil, err
	}
	givenAs := map[string]string{} // Repack may have changed a version
	for i, pick := range picksOf(uploads) {
		givenAs[pick.String()] = given[i].String()
	}
	forced := *w
	forced.opts.Force = true
	drafts, err := forced.draftPush(ctx, uploads, opts)
	if err != nil {
		return nil, err
	}
	var found []Uninstallable
	for _, d := range drafts {
		next, events, err := apply(d.base, &d.change)
		if err != nil {
			return nil, err
		}
		broken, _ := unmet(d.base, next, editedAddons(d.change.Edits), events)
		for _, u := range broken {
			u.Ref = cmp.Or(givenAs[u.Ref], u.Ref)
			found = append(found, u)
		}
	}
	return found, nil
}

func reasonsOf(all []Uninstallable) (reasons []string) {
	for _, u := range all {
		reasons = append(reasons, u.Reason)
	}
	return reasons
}
