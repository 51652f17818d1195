// Package update moves a bundlectl.yaml to the newest releases of its sources.
// It changes the versions, URLs and pins in the file's text, and nothing else.
package update

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
)

// Move is one source's way to a newer release.
type Move struct {
	// Source is the chart's name, or the URL as it was.
	Source string `json:"source"`
	From   string `json:"from"`
	To     string `json:"to"`

	// index is the source's place in the file, and url its new URL if it has one.
	index int
	url   string
}

// File is a bundlectl.yaml, and what upstream has released since.
type File struct {
	Path string
	// Moves is empty if every source is at its newest release.
	Moves []Move
	// Followed counts the sources that have an upstream to ask.
	Followed int

	opts       pack.Options
	spec       pack.Spec
	text, next []byte
}

// Check reads a file and asks each source's upstream for its releases.
func Check(ctx context.Context, path string, opts pack.Options) (*File, error) {
	reader, err := fetch.New(opts.Fetch)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path, opts: opts}
	if f.text, err = reader.ReadAnyFile(path); err != nil {
		return nil, err
	}
	var lines *document.Source
	if f.spec, lines, err = pack.ParseSpec(path, f.text); err != nil {
		return nil, err
	}
	for i, source := range f.spec.Sources {
		upstream, err := upstreamOf(ctx, reader, source, f.spec.Version)
		if err != nil {
			return nil, lines.Errorf(fmt.Sprintf("sources[%d]", i), "%w", err)
		}
		if upstream == nil {
			continue
		}
		f.Followed++
		move, found, err := upstream.newest(source.Follow)
		if err != nil {
			return nil, lines.Errorf(fmt.Sprintf("sources[%d]", i), "%w", err)
		}
		if found {
			move.index = i
			f.Moves = append(f.Moves, move)
		}
	}
	return f, nil
}

// PackOld packs the file as it stands.
func (f *File) PackOld(ctx context.Context) (*pack.Result, error) {
	return pack.Source(ctx, f.Path, f.opts)
}

// PackNew works out the file's new text and packs that. It writes nothing.
func (f *File) PackNew(ctx context.Context) (*pack.Result, error) {
	edits, err := f.edits(ctx)
	if err != nil {
		return nil, err
	}
	next, err := rewrite(f.Path, f.text, edits)
	if err != nil {
		return nil, err
	}
	opts := f.opts
	opts.Fetch.Unsaved = map[string][]byte{filepath.Clean(f.Path): next}
	result, err := pack.Source(ctx, f.Path, opts)
	if err != nil {
		return nil, fmt.Errorf("the new release does not pack: %w", err)
	}
	f.next = next
	return result, nil
}

// Save replaces the file with the text that [File.PackNew] has packed.
func (f *File) Save() error {
	path, err := filepath.EvalSymlinks(f.Path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	now, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if !slices.Equal(now, f.text) {
		return fmt.Errorf("%s was changed meanwhile: run the command again", f.Path)
	}
	return atomicfile.Write(path, f.next, info.Mode().Perm())
}

func (f *File) edits(ctx context.Context) ([]edit, error) {
	var edits []edit
	for _, move := range f.Moves {
		field := func(of func(*pack.SourceSpec) *string) func(*pack.Spec) *string {
			return func(s *pack.Spec) *string { return of(&s.Sources[move.index]) }
		}
		source := f.spec.Sources[move.index]
		if move.url != "" {
			edits = append(edits, edit{field(func(s *pack.SourceSpec) *string { return &s.URL }), move.url})
		} else {
			edits = append(edits, edit{field(func(s *pack.SourceSpec) *string { return &s.Version }), move.To})
		}
		if source.SHA256 != "" {
			pin, err := f.pin(ctx, source, move)
			if err != nil {
				return nil, err
			}
			edits = append(edits, edit{field(func(s *pack.SourceSpec) *string { return &s.SHA256 }), pin})
		}
		if sameRelease(f.spec.Version, move.From) && !slices.ContainsFunc(f.Moves, func(m Move) bool {
			return m.index < move.index && sameRelease(f.spec.Version, m.From)
		}) {
			edits = append(edits, edit{func(s *pack.Spec) *string { return &s.Version }, spellLike(f.spec.Version, move.To)})
		}
	}
	return edits, nil
}

// pin downloads a new release, and spells its hash as the old one was.
func (f *File) pin(ctx context.Context, source pack.SourceSpec, move Move) (string, error) {
	reader, err := fetch.New(f.opts.Fetch)
	if err != nil {
		return "", err
	}
	var data []byte
	if move.url != "" {
		data, err = reader.Download(ctx, move.url, "")
	} else {
		data, err = helm.Download(ctx, reader, helm.Source{Chart: source.Chart, Repo: source.Repo, Version: move.To})
	}
	const hexDigits = 64
	return source.SHA256[:len(source.SHA256)-hexDigits] + fetch.SHA256(data), err
}

// UnmovedVersion warns if the new release would be packed under the old version,
// which happens where the add-on is numbered apart from its sources.
func (f *File) UnmovedVersion(next *pack.Result) string {
	own, err := bundle.NormalizeVersion(f.spec.Version)
	if err != nil || own != bundle.BaseVersion(next.Bundle.Config.Version) {
		return ""
	}
	return fmt.Sprintf("the add-on's own version is still %s, since it is none of its sources': raise it before you push", own)
}
