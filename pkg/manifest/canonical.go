package manifest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// Canonical returns the objects in apply order, which depends on nothing but
// the objects themselves. Identical twins collapse into one, and two different
// objects with one identity are an error. A generateName, which cannot be
// applied, becomes a name. The input is left as it is, but shares its values.
func Canonical(objects []Object) ([]Object, error) {
	type ranked struct {
		Object
		id   ID
		rank int
	}
	seen := make(map[ID]Object, len(objects))
	kept := make([]ranked, 0, len(objects))
	for _, o := range objects {
		if f := check(o, true); f != nil {
			return nil, fmt.Errorf("%s: %w", o.Position(), f.err)
		}
		o = withName(o)
		id := o.StoredID()
		if first, twice := seen[id]; twice {
			if field := Difference(first, o); field != "" {
				return nil, &ConflictError{First: first, Second: o, Field: field}
			}
			continue
		}
		if len(kept) == MaxObjects {
			return nil, fmt.Errorf("%s: more than %d objects, the limit for a bundle", o.Position(), MaxObjects)
		}
		seen[id] = o
		kept = append(kept, ranked{Object: o, id: id, rank: id.rank()})
	}
	slices.SortFunc(kept, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.rank, b.rank), a.id.compareNames(b.id)) })
	out := make([]Object, len(kept))
	for i, r := range kept {
		out[i] = r.Object
	}
	return out, nil
}

// withName replaces generateName with the prefix and a hash of the object, so a
// changed Job runs again under a new name and an unchanged one does not.
func withName(o Object) Object {
	if o.Name() != "" {
		return o
	}
	sum := sha256.Sum256(Encode([]Object{o}))
	suffix := hex.EncodeToString(sum[:5])
	longest := 63 // names often become label values
	if o.Kind() == "CronJob" {
		longest = 52 // its Jobs' names add eleven characters
	}
	prefix := text(o.Content, "metadata", "generateName")
	metadata, _ := o.Content["metadata"].(map[string]any)
	metadata = maps.Clone(metadata)
	delete(metadata, "generateName")
	metadata["name"] = string(bytes.ToValidUTF8([]byte(prefix[:min(len(prefix), longest-len(suffix))]), nil)) + suffix
	o.Content = maps.Clone(o.Content)
	o.Content["metadata"] = metadata
	return o
}

// Difference returns the path of the first field in which two objects differ,
// such as spec.ports[0].name, or "" if they are equal.
func Difference(a, b Object) string {
	if path, differ := difference(a.Content, b.Content); differ {
		return path[1:]
	}
	return ""
}

func difference(a, b any) (path string, differ bool) {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		if !ok {
			return "", true
		}
		keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			inA, hasA := a[key]
			inB, hasB := b[key]
			if path, differ := difference(inA, inB); differ || hasA != hasB {
				return "." + key + path, true
			}
		}
		return "", false
	case []any:
		b, ok := b.([]any)
		if !ok || len(a) != len(b) {
			return "", true
		}
		for i := range a {
			if path, differ := difference(a[i], b[i]); differ {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
		return "", false
	}
	return "", !reflect.DeepEqual(a, b)
}
