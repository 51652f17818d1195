package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/verify"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/manifest"
)

// world runs each operation on newly opened stores, as a new process would.
type world struct {
	testing.TB
	dir string
}

func newWorld(t testing.TB) world {
	testenv.Isolate(t)
	return world{t, t.TempDir()}
}

// in returns the world for a subtest, with a directory of its own.
func (world) in(t testing.TB) world { return world{t, t.TempDir()} }

func (w world) path(elem ...string) string { return filepath.Join(append([]string{w.dir}, elem...)...) }

func (w world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) fails(err error, phrases ...string) {
	w.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			w.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

func (w world) refused(err, kind error, phrases ...string) {
	w.Helper()
	w.fails(err, phrases...)
	if !errors.Is(err, kind) {
		w.Errorf("got %v, want it to match %q", err, kind)
	}
}

func (w world) equal(what string, got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// open takes a relative path to be in the world's directory.
func (w world) open(address string, use catalog.Use) store.Store {
	w.Helper()
	if !strings.Contains(address, "://") && !filepath.IsAbs(address) {
		address = w.path(address)
	}
	s, err := catalog.Open(w.Context(), address, catalog.Options{Use: use})
	w.ok(err)
	w.Cleanup(func() { _ = s.Close(w.Context()) }) // which has ended, so nothing is saved
	return s
}

// bundle makes one from a line such as "app@1.0.0; kube >=1.30; requires lib@2; image a.test/x:v1".
// Without a range it fits two minors, which keeps its views few.
func (w world) bundle(line string) *bundle.Bundle {
	w.Helper()
	parts := strings.Split(line, "; ")
	meta := bundle.Metadata{Kubernetes: ">=1.30 <1.32"}
	meta.Name, meta.Version, _ = strings.Cut(parts[0], "@")
	yaml := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {release: %q}}\n", meta.Name, meta.Name+" "+meta.Version)
	for i, part := range parts[1:] {
		switch key, value, _ := strings.Cut(part, " "); key {
		case "kube":
			meta.Kubernetes = value
		case "requires":
			name, version, _ := strings.Cut(value, "@")
			meta.Requires = append(meta.Requires, bundle.Requirement{Name: name, Version: version})
		case "image":
			yaml += fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: p%d}, spec: {containers: [{name: c, image: %q}]}}\n", i, value)
		}
	}
	objects, err := manifest.Parse("test.yaml", []byte(yaml))
	w.ok(err)
	b, err := bundle.New(meta, objects, bundle.Options{})
	w.ok(err)
	return b
}

func (w world) pushTo(ctx context.Context, s store.Store, channels []string, lines ...string) error {
	writer, err := publish.Open(ctx, s, publish.Options{})
	if err != nil {
		return err
	}
	items := make([]publish.Item, len(lines))
	for i, line := range lines {
		items[i] = publish.Item{Bundle: w.bundle(line), Channels: channels}
	}
	_, err = writer.Push(ctx, items, publish.PushOptions{})
	return err
}

var stable = []string{"stable"}

func (w world) push(address string, channels []string, lines ...string) {
	w.Helper()
	w.ok(w.pushTo(w.Context(), w.open(address, catalog.Publish), channels, lines...))
}

func (w world) edit(address, ref string, op channel.Edit) {
	w.Helper()
	writer, err := publish.Open(w.Context(), w.open(address, catalog.Publish), publish.Options{Force: true})
	w.ok(err)
	addon, version, _ := strings.Cut(ref, "@")
	_, err = writer.Edit(w.Context(), "stable", []publish.Ref{{Addon: addon, Version: version}}, op)
	w.ok(err)
}

var someViews = []routes.Family{routes.FamilyChannels, routes.FamilyKops}

func (w world) try(from, to string, opts mirror.Options) (*mirror.Report, error) {
	w.Helper()
	destination := w.open(to, catalog.Mirror)
	report, err := mirror.Run(w.Context(), w.open(from, catalog.Read), destination, opts)
	ctx, drop := context.WithCancel(w.Context())
	defer drop()
	if report == nil {
		drop()
		_ = destination.Close(ctx)
	} else {
		w.ok(destination.Close(ctx))
	}
	return report, err
}

// mirror requires success, and a destination that verifies.
func (w world) mirror(from, to string, opts mirror.Options) *mirror.Report {
	w.Helper()
	report, err := w.try(from, to, opts)
	w.ok(err)
	if !opts.DryRun {
		w.ok(w.verify(to).Err())
	}
	return report
}

func (w world) verify(address string) *verify.Report {
	w.Helper()
	report, err := verify.Run(w.Context(), w.open(address, catalog.Read), verify.Options{})
	w.ok(err)
	return report
}

func (w world) receipt(address string) *receipt.Receipt {
	w.Helper()
	r, err := receipt.Read(w.Context(), w.open(address, catalog.Read))
	w.ok(err)
	return r
}

// holds returns the names of a mirror's items.
func (w world) holds(address string) (names []string) {
	w.Helper()
	for _, item := range w.receipt(address).Items {
		names = append(names, item.Name)
	}
	return names
}

// files returns a directory's files by path.
func (w world) files(dir string) map[string]string {
	w.Helper()
	files, root := map[string]string{}, os.DirFS(w.path(dir))
	_ = fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = testenv.ReadFile(w, w.path(dir, path))
		}
		return nil
	})
	return files
}

// matching returns the requests that hold every phrase.
func matching(requests []string, phrases ...string) []string {
	return slices.DeleteFunc(slices.Clone(requests), func(request string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(request, phrase) })
	})
}

// writes returns the requests that change something.
func writes(requests []string) []string {
	return slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return strings.HasPrefix(r, "GET ") || strings.HasPrefix(r, "HEAD ") })
}
