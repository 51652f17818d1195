package addon_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
)

func merged(t *testing.T, texts ...string) *addon.List {
	t.Helper()
	var lists []*addon.List
	for i, text := range texts {
		list, err := addon.Parse(fmt.Sprintf("%d.yaml", i), []byte("apiVersion: bundlectl.dev/v1\nkind: AddonList\n"+text))
		if err != nil {
			t.Fatal(err)
		}
		lists = append(lists, list)
	}
	return addon.Merge(lists...)
}

func TestListsMergeItemByItem(t *testing.T) {
	for name, c := range map[string]struct{ first, second, want string }{
		"fields": {
			"addons: [{name: a, version: '1', namespace: one, labels: {x: a, y: a}, parameters: {p: a, q: a}}, {name: b}]",
			"addons: [{name: c}, {name: a, version: '2', labels: {y: b}, parameters: {q: b}}, {name: b, enabled: false}]",
			"addons: [{name: a, version: '2', namespace: one, labels: {x: a, y: b}, parameters: {p: a, q: b}}, " +
				"{name: b, enabled: false}, {name: c}]",
		},
		"lists": {
			"addons: [{name: a, patches: [{patch: one}], requires: [{name: x}, {name: y}]}]",
			"addons: [{name: a, patches: [{patch: two}], requires: [{name: x, version: '2'}, {name: z}]}]",
			"addons: [{name: a, patches: [{patch: one}, {patch: two}], " +
				"requires: [{name: x, version: '2'}, {name: y}, {name: z}]}]",
		},
		"sources": {
			"addons: [{name: a, channel: lts}, {name: b, path: b}, {name: c, path: c}]",
			"addons: [{name: a, path: a}, {name: b, channel: lts}, {name: c, namespace: n}]",
			"addons: [{name: a, path: a}, {name: b, channel: lts}, {name: c, path: c, namespace: n}]",
		},
		"two teams keep their catalogs": {
			"catalog: one\nimageRegistry: a.invalid\naddons: [{name: a}]",
			"catalog: two\nchannel: alpha\nimageRegistry: b.invalid\naddons: [{name: b}]",
			"catalog: one\nimageRegistry: b.invalid\naddons: [{name: a}, {name: b, catalog: two, channel: alpha}]",
		},
		"a cluster's file replaces the channel": {
			"catalog: one\nchannel: lts\nparameters: {p: a, q: a}\naddons: [{name: a}, {name: b, channel: edge}]",
			"channel: alpha\nparameters: {q: b}",
			"catalog: one\nchannel: alpha\nparameters: {p: a, q: b}\naddons: [{name: a}, {name: b, channel: edge}]",
		},
	} {
		got, _ := json.Marshal(merged(t, c.first, c.second))
		want, _ := json.Marshal(merged(t, c.want))
		if string(got) != string(want) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

// A field that Merge forgot would be dropped from every list.
func TestMergeKeepsEveryField(t *testing.T) {
	fields := reflect.TypeFor[addon.Spec]()
	for i := range fields.NumField() {
		item := addon.Item{Name: "a", Path: "a"}
		switch value := reflect.ValueOf(&item.Spec).Elem().Field(i); value.Kind() {
		case reflect.String:
			value.SetString("set")
		case reflect.Pointer:
			value.Set(reflect.New(value.Type().Elem()))
		case reflect.Slice:
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		case reflect.Map:
			value.Set(reflect.ValueOf(map[string]string{"key": "value"}))
		default:
			t.Fatalf("%s: teach this test its type", fields.Field(i).Name)
		}
		if got := addon.Merge(&addon.List{Addons: []addon.Item{item}}).Addons[0]; !reflect.DeepEqual(got.Spec, item.Spec) {
			t.Errorf("%s is lost", fields.Field(i).Name)
		}
	}
}

func TestAMergedItemKnowsEachFieldsFile(t *testing.T) {
	item := merged(t, "addons:\n- name: a\n  patches:\n  - patch: one",
		"addons:\n- name: a\n  parameters:\n    p: v\n  patches:\n  - patch: two").Addons[0]
	for field, want := range map[string]string{
		"": "0.yaml:4", "patches[0]": "0.yaml:6", "patches[1]": "1.yaml:8", "parameters.p": "1.yaml:6",
	} {
		if got := item.Error(field, errors.New("bad")).Error(); got != want+": a: bad" {
			t.Errorf("%q: got %s, want %s", field, got, want)
		}
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	huge := filepath.Join(t.TempDir(), "huge")
	if err := errors.Join(os.WriteFile(huge, nil, 0o600), os.Truncate(huge, 5<<30)); err != nil {
		t.Fatal(err)
	}
	_, lockErr := addon.ReadLock(huge)
	_, listErr := addon.Read(huge)
	_, patchErr := addon.Parse("addons.yaml",
		fmt.Appendf(nil, "apiVersion: bundlectl.dev/v1\nkind: AddonList\naddons: [{name: a, patches: [{path: %q}]}]", huge))
	for _, err := range []error{lockErr, listErr, patchErr} {
		if err == nil || !strings.Contains(err.Error(), "larger than 8 MiB") {
			t.Errorf("got %v", err)
		}
	}
}
