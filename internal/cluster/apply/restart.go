package apply

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"bundlectl.dev/internal/cluster/fields"
	"bundlectl.dev/pkg/manifest"
)

// restartAnnotation is set on a pod template when only its configuration has changed.
const restartAnnotation = "bundlectl.dev/restartedAt"

const restartReason = "its pods restart, since their configuration changes"

// checksumAnnotation matches the annotations by which charts ask for a restart when their configuration changes.
var checksumAnnotation = regexp.MustCompile(`(?i)checksum|config-?hash`)

// planRestarts marks the workloads whose pods would not see a change to a
// ConfigMap or Secret. The inventory holds the mark until the apply has
// finished, since the change can be told only before it is written.
func (rel *release) planRestarts() {
	changed := rel.changedKeys()
	now := time.Now().UTC().Format(time.RFC3339Nano)
	for _, o := range rel.objects {
		if o.isWorkload() && o.live != nil && !o.rollsOut && len(changed) > 0 && missesChange(o, changed) {
			o.restartAt(now)
		}
	}
}

func missesChange(o *object, changed map[manifest.ID][]string) bool {
	template := workloadOf(o.want).Spec.Template
	asks := slices.ContainsFunc(slices.Collect(maps.Keys(template.Annotations)), checksumAnnotation.MatchString)
	return slices.ContainsFunc(inputsOf(template.Spec), func(in podInput) bool {
		keys := changed[in.in(o.Namespace)]
		return len(keys) > 0 && (in.frozen || asks) && (in.key == "" || slices.Contains(keys, in.key))
	})
}

// changedKeys returns the keys that this apply gives a new value, by ConfigMap
// and Secret. Setting back somebody's edit does not count: a controller that
// made it would make it again, and the pods would restart without end.
func (rel *release) changedKeys() map[manifest.ID][]string {
	changed := map[manifest.ID][]string{}
	for _, o := range rel.objects {
		if !o.isSecret() && !o.is("", "ConfigMap") || !o.needsWrite() || !rel.changing && !o.generated {
			continue
		}
		live := o.live
		if live == nil {
			live = o.stub()
		}
		for _, field := range []string{"data", "binaryData"} {
			if keys := o.changedKeysIn(field, live); len(keys) > 0 {
				changed[o.ID()] = append(changed[o.ID()], keys...)
			}
		}
	}
	return changed
}

func (o *object) changedKeysIn(field string, live *unstructured.Unstructured) (keys []string) {
	if live.Object[field] == nil {
		want, _ := o.want.Object[field].(map[string]any)
		return slices.Collect(maps.Keys(want))
	}
	for _, f := range fields.Compare(o.want, live).Find("/" + field + "/*") {
		if !f.InLive && o.adopt && f.Key == o.caKey() {
			continue // it is added only to remember the CA, and the pods have done without
		}
		if !f.InWant && o.left.Has(fieldpath.MakePathOrDie(field, f.Key)) {
			continue
		}
		ours := f.Manager(isOurManager) != ""
		removed := !f.InWant && f.Manager(func(manager string) bool { return !o.givesUp(manager) }) == ""
		// An edit that came ahead of the upgrade has not restarted the pods either.
		editedAhead := f.InWant && !ours && !o.adopt && o.generate == nil && len(live.GetManagedFields()) > 0
		if f.InWant && f.Want != f.Live || removed && f.Manager(o.givesUp) != "" || editedAhead {
			keys = append(keys, f.Key)
		}
	}
	return keys
}

func (o *object) caKey() string {
	if o.generate == nil || o.generate.Certificate == nil {
		return ""
	}
	_, _, key := o.generate.Certificate.Keys()
	return key
}

// keepRestart carries the last restart over, or the one that an interrupted apply has yet to make.
func (o *object) keepRestart(e Entry) {
	last, _ := view(o.live).Get("spec", "template", "metadata", "annotations", restartAnnotation).(string)
	if last != "" {
		o.stamp(last)
	}
	if e.Restart != "" {
		o.restartAt(e.Restart)
	}
}

// keepChecksums spares an adopted workload a restart for checksum annotations
// alone. Helm's were made from other text, even where the configuration is the same.
func (rel *release) keepChecksums(o *object, e Entry) {
	annotations := fields.Compare(o.want, o.live).Find("/spec/template/metadata/annotations/*")
	checksums := filter(annotations,
		func(f *fields.Field) bool { return f.InWant && checksumAnnotation.MatchString(f.Key) })
	if !slices.ContainsFunc(checksums, func(f *fields.Field) bool { return f.Want != f.Live }) {
		return
	}
	wanted := map[string]any{}
	for _, f := range checksums {
		wanted[f.Key] = f.Want
	}
	if e.Checksums == hash(wanted) || o.adopt && !rel.changesLiveConfiguration() {
		o.checksums = hash(wanted)
		for _, f := range checksums {
			f.Leave(isOurManager, o.left)
		}
	}
}

func (rel *release) changesLiveConfiguration() bool {
	for id := range rel.changedKeys() {
		if rel.byID[id].live != nil {
			return true
		}
	}
	return false
}

func (o *object) restartAt(when string) {
	o.restart, o.upToDate = when, false
	o.stamp(when)
}

func (o *object) stamp(when string) {
	path := manifest.JoinPath("/spec/template/metadata/annotations", restartAnnotation)
	o.want.Object = o.content().With(path, when).Content
}

func templateDiffers(a, b *unstructured.Unstructured) bool {
	return !reflect.DeepEqual(view(a).Get("spec", "template"), view(b).Get("spec", "template"))
}
