package choose

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

const header = "apiVersion: bundlectl.dev/v1\nkind: AddonList\n"

// fixture is a directory with a catalog in it, and a cluster that is only its records.
type fixture struct {
	*testing.T
	dir       string
	installed map[string]addon.Record
	catalog   string
	cluster   addon.Cluster
	sources   Sources
}

func newFixture(t *testing.T) *fixture {
	w := &fixture{T: t, dir: t.TempDir(), installed: map[string]addon.Record{}}
	w.catalog = filepath.Join(w.dir, "catalog")
	w.cluster = addon.Cluster{Kubernetes: kube.Minor(31), Installed: w}
	w.sources.Open = func(ctx context.Context, address string) (*Catalog, error) {
		s, err := catalog.Open(ctx, address, catalog.Options{})
		return &Catalog{Client: client.FromSource(s, client.Options{})}, err
	}
	return w
}

func (w *fixture) Record(_ context.Context, name string) (*addon.Record, error) {
	if record, ok := w.installed[name]; ok {
		return &record, nil
	}
	return nil, nil
}

func (w *fixture) Records(context.Context) ([]addon.Record, error) {
	return slices.Collect(maps.Values(w.installed)), nil
}

func (w *fixture) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *fixture) write(name, content string) string {
	return testenv.WriteFile(w, filepath.Join(w.dir, name), content)
}

func (w *fixture) writer() *publish.Writer {
	w.Helper()
	s, err := catalog.Open(w.Context(), w.catalog, catalog.Options{Use: catalog.Publish})
	w.must(err)
	writer, err := publish.Open(w.Context(), s, publish.Options{Force: true, Address: w.catalog})
	w.must(err)
	return writer
}

func pod(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec: {containers: [{name: main, image: registry.invalid/%[1]s}]}\n", name)
}

// bundleOf reads "NAME@VERSION", followed by any requirements.
func (w *fixture) bundleOf(spec string) *bundle.Bundle {
	w.Helper()
	var meta bundle.Metadata
	for i, ref := range strings.Fields(spec) {
		name, version, _ := strings.Cut(ref, "@")
		if i == 0 {
			meta.Name, meta.Version = name, version
		} else {
			meta.Requires = append(meta.Requires, bundle.Requirement{Name: name, Version: version})
		}
	}
	objects, err := manifest.Parse("pod.yaml", []byte(pod(meta.Name)))
	w.must(err)
	b, err := bundle.New(meta, objects, bundle.Options{})
	w.must(err)
	return b
}

func (w *fixture) push(channel string, specs ...string) {
	w.Helper()
	var items []publish.Item
	for _, spec := range specs {
		items = append(items, publish.Item{Bundle: w.bundleOf(spec), Channels: []string{channel}})
	}
	_, err := w.writer().Push(w.Context(), items, publish.PushOptions{})
	w.must(err)
}

func (w *fixture) edit(addon, version string, edit channel.Edit) {
	w.Helper()
	_, err := w.writer().Edit(w.Context(), "stable", []publish.Ref{{Addon: addon, Version: version}}, edit)
	w.must(err)
}

// resolve reads a list of these items, one to a line.
func (w *fixture) resolve(items ...string) (*addon.Selection, error) {
	list, err := addon.Read(w.write("addons.yaml", header+"addons:\n- "+strings.Join(items, "\n- ")+"\n"))
	if err != nil {
		return nil, err
	}
	return w.objects(list)
}

func (w *fixture) objects(list *addon.List) (*addon.Selection, error) {
	return Objects(w.Context(), addon.Request{List: list, Catalog: w.catalog}, w.cluster, w.sources)
}

// apply requires a selection, spelled as "a@1.0.0 b@2.0.0", and takes it as installed.
func (w *fixture) apply(want string, items ...string) *addon.Selection {
	w.Helper()
	selection, err := w.resolve(items...)
	w.must(err)
	var got []string
	for _, a := range selection.Addons {
		got, w.installed[a.Name] = append(got, a.Name+"@"+a.Version), a.Record
	}
	if strings.Join(got, " ") != want {
		w.Fatalf("got %q, want %q (warnings: %q)", got, want, selection.Warnings)
	}
	return selection
}

// refuses requires an error with each phrase, and returns it.
func (w *fixture) refuses(item string, phrases ...string) error {
	w.Helper()
	_, err := w.resolve(item)
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			w.Errorf("%s: want an error with %q, got %v", item, phrase, err)
		}
	}
	return err
}
