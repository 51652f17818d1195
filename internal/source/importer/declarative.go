package importer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// declarativeChannel is a channel file of kubebuilder-declarative-pattern.
type declarativeChannel struct {
	Manifests []struct {
		// Name is empty in an entry that holds for any package.
		Name    string `json:"name"`
		Version string `json:"version"`
	} `json:"manifests"`
}

// declarativePackage is the directory packages/NAME/VERSION.
type declarativePackage struct {
	name, version, dir string
	channels           []string
}

// declarative imports every packages/ tree at or below source.
func (in *importer) declarative(ctx context.Context, source string) error {
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		return errors.New("a declarative source is a local directory that holds channels/ and packages/")
	}
	found := false
	err := walk(source, func(path string, entry fs.DirEntry) error {
		if !entry.IsDir() || filepath.Base(path) != "packages" {
			return nil
		}
		// The channel files are beside packages/, or in a channels/ that is.
		channels := filepath.Dir(path)
		if beside := filepath.Join(channels, "channels"); fetch.Exists(beside) {
			channels = beside
		}
		found = true
		// A directory that cannot be read must not pass for an empty one.
		if err := walk(path, func(string, fs.DirEntry) error { return nil }); err != nil {
			return err
		}
		if err := in.declarativeTree(ctx, source, channels, path); err != nil {
			return err
		}
		return fs.SkipDir
	})
	if err == nil && !found {
		return fmt.Errorf("%s holds no packages/ directory: name the directory above an operator's channels/", source)
	}
	return err
}

func (in *importer) declarativeTree(ctx context.Context, root, channelsDir, packagesDir string) error {
	var packages []*declarativePackage
	for _, name := range namesIn(packagesDir, true) {
		for _, version := range namesIn(filepath.Join(packagesDir, name), true) {
			packages = append(packages, &declarativePackage{name: name, version: version,
				dir: filepath.Join(packagesDir, name, version)})
		}
	}
	for _, name := range namesIn(channelsDir, false) {
		if err := in.declarativeChannel(ctx, filepath.Join(channelsDir, name), packages); err != nil {
			if err := in.skip("channel "+name, err); err != nil {
				return err
			}
		}
	}
	for _, p := range packages {
		if err := in.declarativePackage(ctx, root, p); err != nil {
			if err := in.skip(ref(p.name, p.version), err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *importer) declarativePackage(ctx context.Context, root string, p *declarativePackage) error {
	if err := in.checkInside(root, p.dir); err != nil {
		return err
	}
	opts := in.opts.Source
	opts.Name = addonName(p.name)
	var err error
	if opts.Version, err = bundle.NormalizeVersion(p.version); err == nil {
		err = bundle.CheckName(opts.Name)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p.dir, err)
	}
	result, err := pack.Source(ctx, p.dir, opts)
	if err != nil {
		return err
	}
	item := publish.Item{Bundle: result.Bundle, Compatibility: &result.Compatibility, Channels: p.channels}
	if len(in.opts.Channels) > 0 {
		item.Channels = in.opts.Channels
	}
	in.Items, in.Notes = append(in.Items, item), append(in.Notes, result.Notes...)
	return nil
}

// declarativeChannel enters the packages that a channel file lists in its channel.
func (in *importer) declarativeChannel(ctx context.Context, path string, packages []*declarativePackage) error {
	name := filepath.Base(path)
	// The loader's channel names have no dot and no capital: this is a README or the like.
	if strings.Contains(name, ".") || name != strings.ToLower(name) {
		return nil
	}
	f, err := in.read(ctx, path, "", "")
	if err != nil {
		return err
	}
	if err := channel.CheckName(name); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	listed := 0
	for node, err := range document.Nodes(path, f.data) {
		if err != nil {
			return err
		}
		var doc declarativeChannel
		lines, err := document.Decode(path, node, &doc)
		if err != nil {
			return err
		}
		for i, entry := range doc.Manifests {
			listed++
			matched := false
			for _, p := range packages {
				if (entry.Name == "" || entry.Name == p.name) && sameVersion(entry.Version, p.version) {
					p.channels, matched = append(p.channels, name), true
				}
			}
			if !matched {
				absent := lines.Errorf(fmt.Sprintf("manifests[%d]", i), "no package has version %q: %w",
					entry.Version, fs.ErrNotExist)
				if err := in.skip(ref(soleName(entry.Name, packages), entry.Version), absent); err != nil {
					return err
				}
			}
		}
	}
	if listed == 0 {
		return fmt.Errorf("%s:1: it lists no manifests", path)
	}
	return nil
}

func sameVersion(a, b string) bool {
	normalA, errA := bundle.NormalizeVersion(a)
	normalB, errB := bundle.NormalizeVersion(b)
	return a == b || (errA == nil && errB == nil && normalA == normalB)
}

// soleName stands in for the name that an entry leaves out.
func soleName(name string, packages []*declarativePackage) string {
	if name != "" {
		return name
	}
	hasOtherName := func(p *declarativePackage) bool { return p.name != packages[0].name }
	if len(packages) > 0 && !slices.ContainsFunc(packages, hasOtherName) {
		return packages[0].name
	}
	return "*"
}

// namesIn lists the directories, or the files, in a directory that walk has read.
func namesIn(dir string, directories bool) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if err == nil && !strings.HasPrefix(entry.Name(), ".") && info.IsDir() == directories &&
			(directories || info.Mode().IsRegular()) {
			names = append(names, entry.Name())
		}
	}
	return names
}
