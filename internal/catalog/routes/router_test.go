package routes

import (
	"strings"
	"testing"
)

func TestRouter(t *testing.T) {
	var router Router[string]
	for _, pattern := range []string{"/", "/a/index.json", "/a/{name}.json", "/v2/{name...}/blobs/{digest}", "/ui/{page...}"} {
		router.Add(pattern, pattern)
	}
	for path, want := range map[string]string{
		"/":                     "/",
		"/a/index.json":         "/a/index.json",
		"/a/x.y.json":           "/a/{name}.json x.y",
		"/v2/app/blobs/d":       "/v2/{name...}/blobs/{digest} app d",
		"/v2/a/blobs/b/blobs/d": "/v2/{name...}/blobs/{digest} a/blobs/b d",
		"/ui/a/b/c":             "/ui/{page...} a/b/c",
		"/a/.json":              "",
		"/a/x.json/y":           "",
		"/xa/index.json":        "",
		"/v2/blobs/d":           "",
		"/v2/app/blobs/":        "",
		"/ui":                   "",
	} {
		pattern, vars, ok := router.Match(path)
		got := []string{pattern}
		for _, name := range vars.Names {
			got = append(got, vars.Get(name))
		}
		if strings.Join(got, " ") != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", path, got, ok, want)
		}
	}
}
