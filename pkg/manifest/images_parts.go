package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// parts holds the keys under which a mapping gives an image in pieces, as charts
// and many operators take it: {registry, repository, tag}. Only name is needed.
type parts struct{ host, name, tag, digest string }

// hub is a registry path and a tag that the images below them share, each of
// which gives only the last word of its name.
type hub struct {
	path, tag string
	images    []string
}

func hubOf(fields map[string]any) *hub {
	path, tag := text(fields, "hub"), part(fields, "tag")
	if path == "" || tag == "" {
		return nil
	}
	if variant := text(fields, "variant"); variant != "" && !strings.HasSuffix(tag, "-"+variant) {
		tag += "-" + variant
	}
	if _, ok := splitImage(path + "/name:" + tag); !ok {
		return nil
	}
	return &hub{path: path, tag: tag}
}

// takeParts passes the images that a mapping gives in parts through s.to, and
// returns the keys of the parts.
func (s scanner) takeParts(fields map[string]any, at place) (taken []string) {
	if at.container {
		return nil
	}
	if ref := at.hub.complete(fields); ref != "" {
		at.hub.images = append(at.hub.images, ref)
		s.to(ref) // it moves with the hub
		return []string{"image"}
	}
	for _, p := range partsIn(fields, at) {
		if s.moveParts(fields, p) {
			taken = append(taken, p.host, p.name, p.tag, p.digest)
		} else if at.hint >= listed && isStem(fields, p) {
			s.moveStem(fields, p, ":@", nil)
			taken = append(taken, p.host, p.name)
		}
	}
	return taken
}

// complete returns the image that a mapping names by one word, or "".
func (h *hub) complete(fields map[string]any) string {
	if h == nil {
		return ""
	}
	word := text(fields, "image")
	if word == "" || word == "auto" || strings.ContainsAny(word, "/:@") ||
		cmp.Or(text(fields, "hub"), h.path) != h.path || firstKey(fields, "repository", "registry") != "" {
		return ""
	}
	ref := h.path + "/" + word + ":" + h.tag
	if own := part(fields, "tag"); own != "" && text(fields, "hub") == "" {
		ref = h.path + "/" + word + ":" + own
	}
	if _, ok := splitImage(ref); !ok {
		return ""
	}
	return ref
}

func partsIn(fields map[string]any, at place) (found []parts) {
	var p parts
	switch {
	case text(fields, "image") != "":
		p = parts{name: "image", host: firstKey(fields, "repository", "registry", "hub"),
			tag: firstKey(fields, "tag", "imageTag", "imageVersion", "defaultImageVersion")}
		if p.tag == "" && p.host != "" {
			p.tag = firstKey(fields, "version")
		}
	case text(fields, "baseImage") != "":
		p = parts{name: "baseImage", tag: firstKey(fields, "tag", "version")}
	case at.hint >= mentioned:
		p = parts{name: firstKey(fields, "repository", "name"), host: firstKey(fields, "registry"),
			tag: firstKey(fields, "tag")}
		if p.tag == "" && strings.Contains(text(fields, p.name), "/") {
			p.tag = firstKey(fields, "version")
		}
	case inRegistry(text(fields, "repository")):
		p = parts{name: "repository", tag: firstKey(fields, "tag")}
	}
	if p.name != "" {
		if fields["useDigest"] != false && digestPattern.MatchString(text(fields, "digest")) {
			p.digest = "digest"
		}
		found = append(found, p)
	}
	// A flat mapping, such as a ConfigMap's data, pairs its keys by their prefix.
	for key := range fields {
		for _, pair := range [][2]string{{".repository", ".tag"}, {"Repository", "Tag"}, {"_REPOSITORY", "_TAG"}} {
			if prefix, ok := strings.CutSuffix(key, pair[0]); ok && text(fields, prefix+pair[1]) != "" &&
				(hintOf(prefix) >= listed || inRegistry(text(fields, key))) {
				found = append(found, parts{name: key, tag: prefix + pair[1]})
			}
		}
	}
	return found
}

// isStem reports whether the parts name a repository, which lacks only a version.
func isStem(fields map[string]any, p parts) bool {
	image, ok := splitImage(p.repository(fields))
	return ok && image.version() == "" && (p.name == "repository" ||
		(p.name == "name" && inRegistry(p.repository(fields))))
}

func inRegistry(name string) bool {
	host, _, found := strings.Cut(name, "/")
	return found && registryHost.MatchString(host)
}

func (p parts) repository(fields map[string]any) string {
	if p.host == "" {
		return text(fields, p.name)
	}
	return text(fields, p.host) + "/" + text(fields, p.name)
}

func (p parts) setRepository(fields map[string]any, name string) {
	path := text(fields, p.name)
	fields[p.name] = name
	if host, rest, found := strings.Cut(name, "/"); found && p.host != "" {
		// The name keeps its spelling where it can: some operators check it.
		if prefix, kept := strings.CutSuffix(name, "/"+path); kept {
			host, rest = prefix, path
		}
		fields[p.host], fields[p.name] = host, rest
	}
}

// moveParts reports whether the parts make an image.
func (s scanner) moveParts(fields map[string]any, p parts) bool {
	var version string
	if p.tag != "" {
		version = ":" + part(fields, p.tag)
	}
	if p.digest != "" && !strings.Contains(version, "@") {
		version += "@" + text(fields, p.digest)
	}
	ref := p.repository(fields) + version
	if _, ok := splitImage(ref); !ok || version == "" {
		return false
	}
	moved := s.to(ref)
	if moved == ref {
		return true
	}
	name, sameVersion := strings.CutSuffix(moved, version)
	if image, ok := splitImage(moved); ok && !sameVersion {
		name = strings.TrimSuffix(moved, image.version())
		if p.digest != "" {
			fields[p.digest], image.Digest = image.Digest, ""
		}
		if p.tag != "" {
			fields[p.tag] = strings.TrimPrefix(image.version(), ":")
		}
	}
	p.setRepository(fields, name)
	return true
}

// moveStem moves the start of a name as s.to moves an image, found or extra,
// that goes on from it with one of the joints.
func (s scanner) moveStem(fields map[string]any, p parts, joints string, found []string) {
	stem, completed := p.repository(fields), false
	slices.Sort(found)
	for _, ref := range slices.Concat(found, s.extra) {
		rest, ok := strings.CutPrefix(ref, stem)
		if !ok || strings.IndexAny(rest, joints) != 0 {
			continue
		}
		completed = true
		if moved, ok := strings.CutSuffix(s.to(ref), rest); ok && moved != stem {
			p.setRepository(fields, moved)
			return
		}
	}
	if !completed && s.stems != nil {
		s.stems[stem] = true
	}
}

func firstKey(fields map[string]any, keys ...string) string {
	for _, key := range keys {
		if part(fields, key) != "" {
			return key
		}
	}
	return ""
}

// part returns one part of a reference. An unquoted tag such as 7 is a number.
func part(fields map[string]any, key string) string {
	if n, ok := fields[key].(int64); ok && key == "tag" {
		return strconv.FormatInt(n, 10)
	}
	return text(fields, key)
}
