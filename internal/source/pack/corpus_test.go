package pack_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/manifest"
)

// decodeAsKubernetes reads a stream with the reader and decoder that kubectl uses.
func decodeAsKubernetes(t testing.TB, data []byte) (objects []manifest.Object) {
	t.Helper()
	reader := kyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for {
		doc, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		var content map[string]any
		if err := errors.Join(err, kyaml.Unmarshal(doc, &content)); err != nil {
			t.Fatal(err)
		}
		items, isList := content["items"].([]any)
		if !isList && content != nil {
			items = []any{content}
		}
		for _, item := range items {
			objects = append(objects, manifest.Object{Content: item.(map[string]any)})
		}
	}
}

// upstream returns a source's objects by another road than ours.
func upstream(t *testing.T, addon testenv.Addon) (objects []manifest.Object) {
	if _, err := os.Stat(filepath.Join(addon.Path, "kustomization.yaml")); err == nil {
		return decodeAsKubernetes(t, []byte(testenv.NewShell(t).Run("kustomize", "build", addon.Path).OK().Stdout))
	}
	err := filepath.WalkDir(addon.Path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (addon.Exclude == nil || !strings.HasSuffix(path, "-old.yaml")) {
			objects = append(objects, decodeAsKubernetes(t, []byte(testenv.ReadFile(t, path)))...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestCorpus(t *testing.T) {
	for _, addon := range testenv.Addons(t) {
		t.Run(addon.String(), func(t *testing.T) {
			t.Parallel()
			result := mustPack(t, addon.Path, pack.Options{Name: addon.Name, Version: addon.Version, Exclude: addon.Exclude})
			c := result.Bundle.Config
			if want := addon.Objects - addon.DuplicateObjects - len(addon.Exclude); c.Objects != want {
				t.Errorf("%d objects, want %d", c.Objects, want)
			}
			if warnings := strings.Join(result.Compatibility.Warnings, "\n"); strings.Contains(warnings, "will refuse it") {
				t.Errorf("real servers accept what is warned of: %s", warnings)
			}
			packed := decodeAsKubernetes(t, result.Bundle.YAML)
			for _, source := range upstream(t, addon) {
				if !slices.ContainsFunc(packed, func(o manifest.Object) bool { return sameButForGeneratedName(source, o) }) {
					t.Errorf("%s means something else in the bundle", source)
				}
			}

			images := slices.Compact(slices.Sorted(slices.Values(slices.Concat(addon.PodImages, addon.OtherImageRefs))))
			if addon.Exclude != nil { // the rival that was left out has an image of its own
				images = slices.DeleteFunc(images, func(ref string) bool { return !bytes.Contains(result.Bundle.YAML, []byte(ref)) })
			}
			for _, pair := range [][2][]string{{images, c.Images}, {addon.CRDs, c.Provides}, {addon.Needs, c.Needs}} {
				if diff := cmp.Diff(slices.Compact(slices.Sorted(slices.Values(pair[0]))), pair[1], cmpopts.EquateEmpty()); diff != "" {
					t.Error(diff)
				}
			}

			manifest.RewriteImages(packed, nil, func(ref string) string { return manifest.Relocate(ref, "mirror.example") })
			relocated := regexp.MustCompile(`mirror\.example/\S+`).ReplaceAll(manifest.Encode(packed), nil)
			for _, ref := range images {
				if bytes.Contains(relocated, []byte(ref)) {
					t.Errorf("%s is still named after relocation", ref)
				}
			}
		})
	}
}

func sameButForGeneratedName(source, packed manifest.Object) bool {
	prefix, generated := source.Get("metadata", "generateName").(string)
	if !generated || source.Name() != "" {
		return source.ID() == packed.ID() && reflect.DeepEqual(source.Content, packed.Content)
	}
	onlyTheName := cmpopts.IgnoreMapEntries(func(key string, value any) bool {
		return (key == "generateName" && value == prefix) || (key == "name" && value == packed.Name())
	})
	return strings.HasPrefix(packed.Name(), prefix[:min(len(prefix), 50)]) && cmp.Equal(source.Content, packed.Content, onlyTheName)
}

func TestCorpusRivalsAreRefused(t *testing.T) {
	_ = mustFail(t, testenv.Corpus(t, "addons", "node-problem-detector", "0.6.6"), named, "node-problem-detector.yaml:1: DaemonSet", "node-problem-detector-old.yaml:1")
}

// BenchmarkPack packs the corpus's largest file, and ten copies of it that share no object.
func BenchmarkPack(b *testing.B) {
	text := testenv.ReadFile(b, testenv.Corpus(b, "addons", "prometheus-operator", "0.76.2", "bundle.yaml"))
	for _, copies := range []int{1, 10} {
		var source strings.Builder
		for i := range copies {
			source.WriteString("---\n" + strings.ReplaceAll(text, "\n  name: ", fmt.Sprintf("\n  name: c%d", i)))
		}
		path := testenv.WriteFile(b, filepath.Join(b.TempDir(), "source.yaml"), source.String())
		b.Run(fmt.Sprintf("copies=%d", copies), func(b *testing.B) {
			b.SetBytes(int64(source.Len()))
			b.ReportAllocs()
			for b.Loop() {
				mustPack(b, path, named)
			}
		})
	}
}
