package addonlist

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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

// world is a directory with a catalog in it, and a cluster that is only its records.
type world struct {
	*testing.T
	dir       string
	installed map[string]Record
	opts      Options
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, dir: t.TempDir(), installed: map[string]Record{}}
	w.opts = Options{Kubernetes: kube.Minor(31), Installed: w, Catalog: filepath.Join(w.dir, "catalog")}
	w.opts.Open = func(ctx context.Context, address string) (*client.Client, error) {
		s, err := catalog.Open(ctx, address, catalog.Options{})
		return client.FromSource(s, client.Options{}), err
	}
	return w
}

func (w *world) Record(_ context.Context, name string) (*Record, error) {
	if record, ok := w.installed[name]; ok {
		return &record, nil
	}
	return nil, nil
}

func (w *world) Records(context.Context) ([]Record, error) {
	return slices.Collect(maps.Values(w.installed)), nil
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(name, content string) string {
	return testenv.WriteFile(w, filepath.Join(w.dir, name), content)
}

func (w *world) writer() *publish.Writer {
	w.Helper()
	s, err := catalog.Open(w.Context(), w.opts.Catalog, catalog.Options{Use: catalog.Publish})
	w.must(err)
	writer, err := publish.Open(w.Context(), s, publish.Options{Force: true, Address: w.opts.Catalog})
	w.must(err)
	return writer
}

func pod(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec: {containers: [{name: main, image: registry.invalid/%[1]s}]}\n", name)
}

// bundleOf reads "NAME@VERSION", followed by any requirements.
func (w *world) bundleOf(spec string) *bundle.Bundle {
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

func (w *world) push(channel string, specs ...string) {
	w.Helper()
	var items []publish.Item
	for _, spec := range specs {
		items = append(items, publish.Item{Bundle: w.bundleOf(spec), Channels: []string{channel}})
	}
	_, err := w.writer().Push(w.Context(), items, publish.PushOptions{})
	w.must(err)
}

func (w *world) edit(addon, version string, edit channel.Edit) {
	w.Helper()
	_, err := w.writer().Edit(w.Context(), "stable", []publish.Ref{{Addon: addon, Version: version}}, edit)
	w.must(err)
}

// resolve reads a list of these items, one to a line.
func (w *world) resolve(items ...string) (*Selection, error) {
	list, err := Read(w.write("addons.yaml", header+"addons:\n- "+strings.Join(items, "\n- ")+"\n"))
	if err != nil {
		return nil, err
	}
	return list.Resolve(w.Context(), w.opts)
}

// apply requires a selection, spelled as "a@1.0.0 b@2.0.0", and takes it as installed.
func (w *world) apply(want string, items ...string) *Selection {
	w.Helper()
	selection, err := w.resolve(items...)
	w.must(err)
	var got []string
	for _, addon := range selection.Addons {
		got, w.installed[addon.Name] = append(got, addon.Name+"@"+addon.Version), addon.Record
	}
	if strings.Join(got, " ") != want {
		w.Fatalf("got %q, want %q (warnings: %q)", got, want, selection.Warnings)
	}
	return selection
}

// refuses requires an error with each phrase, and returns it.
func (w *world) refuses(item string, phrases ...string) error {
	w.Helper()
	_, err := w.resolve(item)
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			w.Errorf("%s: want an error with %q, got %v", item, phrase, err)
		}
	}
	return err
}
