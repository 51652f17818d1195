package manifest

import (
	"maps"
	"slices"
	"strings"
)

// Images lists the images that objects name, sorted and as they are spelled: in
// pod templates, and also in arguments, environment values, ConfigMaps and
// custom resources.
func Images(objects []Object) []string {
	return slices.Sorted(maps.Keys(findImages(objects)))
}

// RewriteImages replaces each image that Images finds with to(image), in place.
// Those images and the extra ones are also replaced wherever else they are
// spelled out, unless they are as short as "busybox". What [ImageStems] would
// list moves with the extra images that complete it.
func RewriteImages(objects []Object, extra []string, to func(ref string) string) {
	s := scanner{known: findImages(objects), extra: extra, to: to}
	for _, ref := range extra {
		s.known[ref] = true
	}
	s.objects(objects)
}

// ImageStems lists the starts of image names that an object leaves to a program
// to complete, such as a repository with no tag, and that no extra image completes.
func ImageStems(o Object, extra []string) []string {
	if o.IsCRD() {
		return nil
	}
	s := scanner{extra: extra, stems: map[string]bool{}, to: func(ref string) string { return ref }}
	s.mapping(o.Content, place{})
	return slices.Sorted(maps.Keys(s.stems))
}

func findImages(objects []Object) map[string]bool {
	found := map[string]bool{}
	s := scanner{to: func(ref string) string {
		found[strings.Clone(ref)] = true
		return ref
	}}
	s.objects(objects)
	return found
}

// scanner passes every image through to, and stores the result only where it
// differs. So one walk both finds and rewrites, and they cannot disagree.
type scanner struct {
	// known holds the images to replace wherever they are spelled out.
	known map[string]bool
	// extra holds the images that were declared, not found.
	extra []string
	// stems, if set, gathers the starts of names that nothing completes.
	stems map[string]bool
	to    func(string) string
}

// place is what the keys above a value say about it.
type place struct {
	key  string
	hint hint
	// container is set in a container, and in a list of them.
	container bool
	// wary is set where a bare word under "image" is seldom a whole reference.
	wary bool
	// hub is the nearest one above.
	hub *hub
}

func (s scanner) objects(objects []Object) {
	for _, o := range objects {
		if o.IsCRD() {
			s.schemaDefaults(o.Content, "")
			continue
		}
		s.mapping(o.Content, place{})
	}
}

// schemaDefaults looks only at the defaults of a CRD. Its descriptions are full of examples.
func (s scanner) schemaDefaults(value any, parent string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			s.schemaDefaults(item, parent)
		}
	case map[string]any:
		for key, inner := range value {
			if key != "default" || parent == "properties" {
				s.schemaDefaults(inner, key)
			} else if replaced, changed := s.value(inner,
				place{key: parent, hint: min(hintOf(parent), mentioned), wary: true}); changed {
				value[key] = replaced
			}
		}
	}
}

func (s scanner) value(value any, at place) (replaced string, changed bool) {
	switch value := value.(type) {
	case map[string]any:
		s.mapping(value, at)
	case []any:
		s.sequence(value, at)
	case string:
		replaced = s.text(value, at)
		return replaced, replaced != value
	}
	return "", false
}

func (s scanner) mapping(fields map[string]any, at place) {
	s.eachField(fields, at, func(key string, at place) {
		if replaced, changed := s.value(fields[key], at); changed {
			fields[key] = replaced
		}
	})
}

// eachField deals with the images that a mapping gives in parts, whose keys it
// returns, and visits the other fields.
func (s scanner) eachField(fields map[string]any, at place, visit func(key string, at place)) (taken []string) {
	own := hubOf(fields)
	if own != nil {
		at.hub = own
	}
	taken = s.takeParts(fields, at)
	for key := range fields {
		if !holdsNoImages(key, at.key) && !slices.Contains(taken, key) {
			visit(key, placeOf(key, fields, at))
		}
	}
	if own != nil {
		s.moveStem(fields, parts{name: "hub"}, "/", own.images)
		taken = append(taken, "hub")
	}
	return taken
}

func holdsNoImages(key, parent string) bool {
	switch key {
	case "labels", "matchLabels", "nodeSelector", "tolerations", "apiVersion", "binaryData":
		return true
	case "name":
		return parent == "metadata"
	}
	return false
}

func placeOf(key string, siblings map[string]any, parent place) place {
	at := place{key: key, hint: hintOf(key), hub: parent.hub, wary: parent.wary || key == "values" ||
		key == "valuesObject"}
	switch {
	case isContainerList(key):
		at.container = true
	case parent.container && key == "image", parent.key == "image" && key == "reference":
		at.hint = certain
	case key == "value", key == "default" && parent.key == "params":
		at.hint = hintOf(text(siblings, "name")) // an environment variable or a parameter
	case parent.key == "annotations" && at.hint == none:
		at.hint = prose
	case key == "description" || key == "message":
		at.hint = prose
	case parent.hint >= listed && at.hint == none:
		at.hint = mentioned // as in images: {controller: ...}
	}
	if at.hint == named && (at.wary || parent.key == "annotations" || siblings["hub"] != nil ||
		siblings["registry"] != nil || siblings["repository"] != nil) {
		at.hint = listed
	}
	return at
}

func (s scanner) sequence(items []any, at place) {
	flag := none
	for i, item := range items {
		inner := at
		if flag != none {
			inner.hint = flag
		}
		if replaced, changed := s.value(item, inner); changed {
			items[i] = replaced
		}
		flag = none
		if word, ok := item.(string); ok && strings.HasPrefix(word, "-") && !strings.ContainsAny(word, "= ") {
			flag = hintOf(word) // its value may be the next argument
		}
	}
}
