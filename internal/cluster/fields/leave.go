package fields

import (
	"encoding/base64"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Leave edits the manifest so that applying it leaves the field as it is in the
// cluster, and adds the field to left. A value that only others own is taken out
// of the manifest, so that they may change it meanwhile. Any other is copied in.
func (f *Field) Leave(isOurs func(manager string) bool, left *fieldpath.Set) {
	if _, isMap := f.Live.(map[string]any); isMap && !f.atomic() {
		for _, child := range f.children() {
			child.Leave(isOurs, left)
		}
		return
	}
	left.Insert(f.path())
	onlyTheirs := len(f.owners) > 0 && f.Manager(isOurs) == ""
	switch {
	case !f.InLive, f.InWant && onlyTheirs && f.element != nil && !f.isItem:
		delete(f.parent.Want.(map[string]any), f.Key)
	case f.InWant, f.element == nil && f.parent.InWant, f.Manager(isOurs) != "":
		f.set(runtime.DeepCopyJSONValue(f.Live))
	}
}

// set puts a value in the manifest, with any maps that lead to it. It adds no item to a list.
func (f *Field) set(to any) {
	if f.isItem {
		if f.InWant {
			f.parent.Want.([]any)[f.wantIndex] = to
		}
		return
	}
	if f.parent.Want == nil {
		f.parent.set(map[string]any{})
	}
	if values, ok := f.parent.Want.(map[string]any); ok {
		values[f.Key] = to
		f.Want, f.InWant = to, true
	}
}

var placeholder = regexp.MustCompile(`(?i)^(\\n|<[^<>]*>|placeholder|(change|replace|fill)[-_ ]?me|\{\}|\[\])?$`)

// IsPlaceholder reports whether the manifest only keeps the field's place for
// somebody to fill. An empty map is no placeholder: as a selector it means everything.
func (f *Field) IsPlaceholder(inBase64 bool) bool {
	switch want := f.Want.(type) {
	case nil:
		return f.InWant
	case []any:
		return len(want) == 0
	case string:
		decoded, err := base64.StdEncoding.DecodeString(want)
		if f.Key == "caBundle" {
			return !strings.Contains(want+string(decoded), "BEGIN CERTIFICATE")
		}
		if inBase64 && err == nil {
			want = string(decoded)
		}
		return placeholder.MatchString(strings.TrimSpace(want))
	}
	return false
}
