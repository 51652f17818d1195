package addon

import (
	"cmp"
	"fmt"
	"strings"

	"bundlectl.dev/internal/base/document"
)

// place is where a file has a value.
type place struct {
	source *document.Source
	path   string
}

// places holds, under "", the place of an item, and under their names those of
// the fields that another file gave.
type places map[string]place

func (p places) find(field string) place {
	if at, found := p[field]; found {
		return at
	}
	return place{p[""].source, strings.Trim(p[""].path+"."+field, ".")}
}

// Error places an error at one of the item's fields, or with "" at the item.
func (i *Item) Error(field string, err error) error {
	switch at := i.places.find(field); {
	case at.source != nil:
		return fmt.Errorf("%v: %w", at.source.Errorf(at.path, "%s", cmp.Or(i.Name, "add-on")), err)
	case field == "" || strings.HasPrefix(field, "parameters."):
		return fmt.Errorf("%s: %w", i.Name, err)
	}
	return fmt.Errorf("%s: %s: %w", i.Name, field, err)
}

// Error places an error at one of the list's own fields.
func (l *List) Error(field string, err error) error {
	at := l.places.find(field)
	return at.source.Errorf(at.path, "%w", err)
}
