package pack

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
)

var (
	// ErrEmpty marks a source in which there is no object.
	ErrEmpty = errors.New("no Kubernetes objects")
	// ErrCatalog marks a source that is a mirror's archive.
	ErrCatalog = errors.New("is a catalog, not a bundle")
)

// OptionError is a fault in one of the Options.
type OptionError struct {
	// Option is the option's name in lower case, with - between its words.
	Option string
	Err    error
}

func (e *OptionError) Error() string { return e.Option + ": " + e.Err.Error() }
func (e *OptionError) Unwrap() error { return e.Err }

// MetadataError is a source without a name or a version.
type MetadataError struct {
	// Name and Version are guesses for what is missing. What was declared is empty.
	Name, Version string
	source        string
}

func missingMetadata(source string, have, guess bundle.Metadata) error {
	e := &MetadataError{source: source}
	if have.Name == "" {
		e.Name = guess.Name
	}
	if have.Version == "" {
		e.Version = guess.Version
	}
	return e
}

func (e *MetadataError) Error() string {
	missing := "name or version"
	if e.Name == "" {
		missing = "version"
	} else if e.Version == "" {
		missing = "name"
	}
	wayOut := "declare that in a " + SpecFile + " (`bundlectl init` writes one)"
	dir := filepath.Dir(e.source)
	if fetch.IsManifestName(e.source) && !slices.Contains(SpecNames, filepath.Base(e.source)) && specIn(dir) != "" {
		wayOut = fmt.Sprintf("name the directory %s, whose %s is then read", dir, SpecFile)
	}
	return fmt.Sprintf("%s has no %s: %s", displayName(e.source), missing, wayOut)
}
