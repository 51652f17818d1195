package kube

import (
	"cmp"
	_ "embed"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"

	"bundlectl.dev/pkg/manifest"
)

//go:generate go run -C ../.. ./internal/tools/lifecyclegen pkg/kube/lifecycle.txt

// The table's format is described at its top. It is text, and not Go, so that
// a command that never infers a range pays nothing for it at start-up.
//
//go:embed lifecycle.txt
var tableText string

// OldestMinor is the oldest minor that the lifecycle table covers. Of older
// ones it knows only which kinds came or went in 1.16.
const OldestMinor = 16

// NewestMinor is the newest minor that the lifecycle table covers.
func NewestMinor() int { return lifecycle().newest }

// APIResource is how an API server addresses the objects of a kind.
type APIResource struct {
	// Name is the plural that URLs and RBAC rules use: "deployments".
	Name string
	// Namespaced is false for a cluster-wide kind.
	Namespaced bool
}

// Resource describes a built-in kind. It reports false for a kind that no
// Kubernetes release has, such as a custom one. The core group is "".
func Resource(group, kind string) (APIResource, bool) {
	versions := lifecycle().kinds[groupKind{group, kind}]
	if len(versions) == 0 {
		return APIResource{}, false
	}
	return versions[0].resource, true
}

// StoredID is the object's own, less the namespace that an API server drops
// from a built-in kind that is cluster-wide. Charts often write one there.
func StoredID(o manifest.Object) manifest.ID {
	id := o.StoredID()
	if resource, builtIn := Resource(id.Group, id.Kind); builtIn && !resource.Namespaced {
		id.Namespace = ""
	}
	return id
}

// IsBuiltInGroup reports whether some Kubernetes release has an API group.
func IsBuiltInGroup(group string) bool { return lifecycle().groups[group] }

// minors is a set of minors. Bit 0 stands for all before OldestMinor, and the
// highest bit for all after it.
type minors uint64

const allMinors = ^minors(0)

func minorsFrom(minor int) minors { return allMinors << (minor - OldestMinor + 1) }

func (m minors) asRange() Range {
	r := Range{}
	for m != 0 {
		from := bits.TrailingZeros64(uint64(m))
		before := from + bits.TrailingZeros64(^uint64(m>>from))
		var in Interval
		if from > 0 {
			in.From = Version{1, OldestMinor + from - 1, 0}
		}
		if before < 64 {
			in.Before = Version{1, OldestMinor + before - 1, 0}
		}
		r = append(r, in)
		m &= allMinors << before
	}
	return r
}

type groupKind struct{ group, kind string }

type table struct {
	newest int
	groups map[string]bool
	kinds  map[groupKind][]servedKind
	types  map[string]*structType
	gates  map[string]gate
	// cel holds the minors that accept a CEL function or syntax, unless all do.
	cel map[string]minors
}

// servedKind is a kind in one API version.
type servedKind struct {
	apiVersion string
	resource   APIResource
	optional   bool // off unless the cluster switches it on
	served     minors
	typeName   string
}

// structType is a line of the table, which is parsed when first needed: a
// manifest reaches few of them.
type structType struct {
	name, line string
	once       sync.Once
	byName     map[string]field
}

type field struct {
	// id is TYPE.FIELD, the same in every API version.
	id     string
	exists minors
	// gates must all be on, or a server drops the field.
	gates []string
	rules []rule
	// shape is nil where the value may be anything.
	shape *shape
}

// shape is the type of a value: a scalar, an object, or a list or map of elements.
type shape struct {
	scalar  string
	object  *structType
	element *shape
	isList  bool
	// keys are the fields in which a list's items must differ, or wholeItem.
	keys []string
	// unchecked says that a server drops unknown fields here, and checks no types.
	unchecked bool
}

const wholeItem = "="

var lifecycle = sync.OnceValue(func() *table { return parseTable(tableText) })

// parseTable trusts its input, which a program wrote and a test has read.
func parseTable(text string) *table {
	t := &table{
		groups: map[string]bool{}, kinds: map[groupKind][]servedKind{}, types: make(map[string]*structType, 1500),
		gates: map[string]gate{}, cel: map[string]minors{},
	}
	for line := range strings.Lines(text) {
		switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case "newest":
			t.newest, _ = strconv.Atoi(rest)
		case "kind":
			f := strings.Fields(rest)
			key := groupKind{f[0][:max(strings.IndexByte(f[0], '/'), 0)], f[1]}
			t.groups[key.group] = true
			t.kinds[key] = append(t.kinds[key], servedKind{
				apiVersion: f[0], resource: APIResource{f[2], f[3] == "namespaced"},
				optional: f[4] == "optional", served: parseMinors(f[5]), typeName: f[6],
			})
		case "gate":
			name, spans, _ := strings.Cut(rest, " ")
			exists, on, _ := strings.Cut(spans, " ")
			t.gates[name] = gate{parseMinors(exists), parseMinors(on)}
		case "cel":
			name, spans, _ := strings.Cut(rest, " ")
			t.cel[name] = parseMinors(spans)
		case "type":
			name, fields, _ := strings.Cut(rest, " ")
			t.types[name] = &structType{name: name, line: fields}
		}
	}
	return t
}

// kind returns an object's kind in its API version.
func (t *table) kind(o manifest.Object) (servedKind, bool) {
	for _, k := range t.kinds[groupKind{o.Group(), o.Kind()}] {
		if k.apiVersion == o.APIVersion() {
			return k, true
		}
	}
	return servedKind{}, false
}

func (t *table) fields(s *structType) map[string]field {
	s.once.Do(func() {
		s.byName = map[string]field{}
		pkg, typeName, _ := strings.Cut(s.name, ".")
		typeName, _, _ = strings.Cut(typeName, "~")
		for word := range strings.FieldsSeq(s.line) {
			parts := strings.Split(word, "|")
			word, gates, gated := strings.Cut(parts[0], "?")
			word, spans, _ := strings.Cut(word, "@")
			name, valueType, _ := strings.Cut(word, ":")
			f := field{id: typeName + "." + name, shape: t.shape(pkg, valueType)}
			f.exists = parseMinors(cmp.Or(spans, "-"))
			if gated {
				f.gates = strings.Split(gates, ",")
			}
			for _, constant := range parts[1:] {
				f.rules = append(f.rules, parseConstant(constant))
			}
			f.rules = append(f.rules, rules[f.id]...)
			s.byName[name] = f
		}
	})
	return s.byName
}

func (t *table) shape(pkg, text string) *shape {
	switch {
	case text == "":
		return nil
	case text[0] == '*':
		return &shape{element: t.shape(pkg, text[1:])}
	case text[0] == '[':
		keys, item, _ := strings.Cut(text[1:], "]")
		keys = strings.ReplaceAll(keys, ",", " ")
		return &shape{element: t.shape(pkg, item), isList: true, keys: strings.Fields(keys)}
	case text[0] == '!':
		s := t.shape(pkg, text[1:])
		s.unchecked = true
		return s
	case text[0] == '.':
		return &shape{object: t.types[pkg+text]}
	case strings.Contains(text, "."):
		return &shape{object: t.types[text]}
	}
	return &shape{scalar: text}
}

func parseConstant(text string) rule {
	constant, when, _ := strings.Cut(text, "=")
	r := rule{what: "the value " + constant, gate: when, applies: func(value any, _ fieldPath) bool {
		return slices.Contains(stringsOf(value), constant)
	}}
	if strings.Contains(when, "-") {
		r.gate, r.minors = "", when
	}
	return r
}

func parseMinors(spans string) (set minors) {
	for span := range strings.FieldsFuncSeq(spans, func(c rune) bool { return c == ',' }) {
		from, before, _ := strings.Cut(span, "-")
		m := allMinors
		if minor, err := strconv.Atoi(from); err == nil {
			m &= minorsFrom(minor)
		}
		if minor, err := strconv.Atoi(before); err == nil {
			m &^= minorsFrom(minor)
		}
		set |= m
	}
	return set
}
