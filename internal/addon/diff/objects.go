package diff

import (
	"reflect"
	"slices"
	"strings"

	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// identity tells a hook from an object of the same name.
type identity struct {
	manifest.ID
	hook string
}

func identityOf(o manifest.Object) identity { return identity{kube.StoredID(o), o.Ref().Hook} }

// difference is how one object differs in some forms.
type difference struct {
	ObjectChange
	old, next  manifest.Object
	when       string
	kubernetes kube.Range
}

// comparison gathers differences over all forms, each once.
type comparison struct {
	*Report
	all  []*difference
	byID map[identity][]*difference
	seen map[identity]bool
}

func (r *Report) compareObjects(forms []form) {
	c := comparison{Report: r, byID: map[identity][]*difference{}, seen: map[identity]bool{}}
	var everywhere kube.Range
	for _, f := range forms {
		c.compare(f)
		everywhere = everywhere.Union(f.kubernetes)
	}
	for _, d := range c.all {
		var conditions []string
		if !d.kubernetes.Equal(everywhere) {
			conditions = append(conditions, "Kubernetes is "+d.kubernetes.String())
		}
		if d.when != "" {
			conditions = append(conditions, d.when)
		}
		d.When = strings.Join(conditions, " and ")
		r.Objects = append(r.Objects, d.ObjectChange)
	}
	r.Unchanged = len(c.seen) - len(c.byID)
}

func (c *comparison) compare(f form) {
	unmatched := make(map[identity]manifest.Object, len(f.before))
	for _, o := range f.before {
		unmatched[identityOf(o)], c.seen[identityOf(o)] = o, true
	}
	for _, next := range f.after {
		id := identityOf(next)
		old, existed := unmatched[id]
		delete(unmatched, id)
		c.seen[id] = true
		if !existed {
			c.add(f, Added, next, old, next)
		} else if !reflect.DeepEqual(old.Content, next.Content) {
			c.add(f, Changed, next, old, next)
		}
	}
	for _, old := range f.before {
		if _, gone := unmatched[identityOf(old)]; gone {
			c.add(f, Removed, old, old, manifest.Object{})
		}
	}
}

func (c *comparison) add(f form, change string, named, old, next manifest.Object) {
	id := identityOf(named)
	known := slices.DeleteFunc(slices.Clone(c.byID[id]), func(d *difference) bool {
		return d.when != "" && d.when != f.when
	})
	i := slices.IndexFunc(known, func(d *difference) bool {
		return reflect.DeepEqual(d.old.Content, old.Content) && reflect.DeepEqual(d.next.Content, next.Content)
	})
	d := &difference{old: old, next: next, when: f.when, kubernetes: f.kubernetes}
	if i < 0 {
		d.ObjectChange = ObjectChange{
			Kind: named.Kind(), Namespace: named.Namespace(), Name: named.Name(), Hook: id.hook,
			Change: change, Hunks: hunks(old, next),
		}
		i = slices.IndexFunc(known, func(other *difference) bool { return slices.Equal(other.lines(), d.lines()) })
	}
	if i >= 0 {
		if known[i].when == f.when {
			known[i].kubernetes = known[i].kubernetes.Union(f.kubernetes)
		}
		return
	}
	c.all, c.byID[id] = append(c.all, d), append(c.byID[id], d)
	c.CRDVersions = appendNew(c.CRDVersions, lostVersions(old, next))
	if change == Changed && id.hook == "" { // a hook is made anew each time
		c.Immutable = appendNew(c.Immutable, refusals(old, next))
	}
}

// lines returns the lines that came or went.
func (d *difference) lines() (lines []string) {
	for _, h := range d.Hunks {
		for _, line := range h.Lines {
			if !strings.HasPrefix(line, " ") {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func appendNew[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
