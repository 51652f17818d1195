package record

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/manifest"
)

var hexHash = regexp.MustCompile(`^[0-9a-f]{32,128}$`)

// isChecksum reports whether a difference is in an annotation that holds a hash.
func (d difference) isChecksum() bool {
	return d.isAnnotation() && hexHash.MatchString(d.first) && hexHash.MatchString(d.second)
}

func (d difference) isAnnotation() bool {
	return d.first != "" && strings.HasSuffix(path.Dir(d.path), "/metadata/annotations")
}

// explain accounts for each difference between two renders as a checksum or a generated secret.
func (r *recorder) explain(m *merged) (*snapshot, error) {
	snap := &snapshot{}
	var rest []difference
	for _, d := range m.differences {
		o := m.objects[d.object]
		if cut := strings.LastIndexByte(d.first, '-'); d.path == "/metadata/name" && runsOnce(o) &&
			cut > 0 && strings.HasPrefix(d.second, d.first[:cut+1]) {
			// The chart wants a new Job each time. Its hash gives it one each time that it changes.
			m.objects[d.object] = o.Without(d.path).With("/metadata/generateName", m.template(d.first[:cut+1]))
			if _, isHook := o.Hook(); isHook {
				m.objects[d.object] = o.With(d.path, m.template(d.first[:cut]))
			}
		} else {
			rest = append(rest, d)
		}
	}
	rest = slices.DeleteFunc(rest, func(d difference) bool {
		restartsPods := d.isAnnotation() && strings.Contains(d.path, "/template/metadata/")
		if !d.isChecksum() && !restartsPods {
			return false
		}
		if !d.isChecksum() {
			r.notef("%s changes at each render, to restart pods: they restart when the configuration changes",
				m.describe(d))
		}
		snap.checksums = append(snap.checksums, m.field(d))
		m.objects[d.object] = m.objects[d.object].With(d.path, bundle.ChecksumPlaceholder)
		return true
	})
	found := secretFinder{merged: m, recorder: r, sources: map[string]source{}}
	if d, ok := found.find(rest); !ok {
		return nil, r.randomError(m, d)
	}
	snap.objects = m.objects
	for _, s := range found.secrets {
		for _, field := range snap.checksums {
			if i := field.Index(m.objects); i >= 0 && mentions(m.objects[i].Get("spec"), s.Name) {
				s.Restarts = append(s.Restarts, field)
			}
		}
		snap.secrets = append(snap.secrets, *s)
	}
	return snap, nil
}

func runsOnce(o manifest.Object) bool {
	return (o.Group() == "batch" && o.Kind() == "Job") || (o.Group() == "" && o.Kind() == "Pod")
}

// mentions reports whether a value has a name under a key that refers to an object.
func mentions(value any, name string) bool {
	switch value := value.(type) {
	case map[string]any:
		return value["secretName"] == name || (value["name"] == name && len(value) <= 3 && value["image"] == nil) ||
			mentions(slices.Collect(maps.Values(value)), name)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return mentions(item, name) })
	}
	return false
}

func (r *recorder) randomError(m *merged, d difference) error {
	setting := "that"
	for _, c := range r.Charts {
		if values := c.RandomDefaults(m.objects[d.object].File); len(values) > 0 {
			setting = strings.Join(values, " or ")
		}
	}
	cause := "renders differently each time"
	if len(m.names) > 0 {
		cause += ", or transforms one of the parameters " + strings.Join(slices.Sorted(slices.Values(m.names)), ", ")
	}
	return fmt.Errorf("%s %s: %s changes. Only a whole value in a Secret can be generated in the cluster: "+
		"set %s in a values file, or switch off what generates it", r.name(), cause, m.describe(d), setting)
}
