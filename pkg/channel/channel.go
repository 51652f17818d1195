// Package channel defines a channel: a named list of bundles with all that is
// needed to choose among them. A [Head] names an [Index], which names one
// [EntryList] for each add-on, each by digest, so that a copy is valid anywhere.
//
// Everything here is a pure function of its arguments. Fetching and verifying
// the documents is left to package client.
package channel

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
)

// Default is the channel that readers follow unless told otherwise.
const Default = "stable"

// DocumentMediaType is the media type of heads, indexes and entry lists as blobs.
const DocumentMediaType = "application/vnd.bundlectl.document.v1+json"

// ErrNewer marks a document that a later release wrote, and that this one
// cannot read or would damage by rewriting.
var ErrNewer = document.ErrNewer

// Channel is one state of a channel. It is never changed once loaded, so many
// goroutines may read it.
type Channel struct {
	Head  *Head
	Index *Index
	// Lists holds the entry lists that were loaded, by add-on. A reader needs
	// only those of the add-ons that it asks about.
	Lists map[string]*EntryList
}

// Names returns every add-on in the channel, loaded or not, sorted.
func (c *Channel) Names() []string {
	names := make([]string, len(c.Index.Addons))
	for i, a := range c.Index.Addons {
		names[i] = a.Name
	}
	return names
}

// Entries returns an add-on's entries, newest first, if its list is loaded.
func (c *Channel) Entries(addon string) []Entry {
	if list := c.Lists[addon]; list != nil {
		return list.Entries
	}
	return nil
}

// Entry returns one version of an add-on whose list is loaded, or nil. A variant
// is found only by its full version; see [Channel.Variants].
func (c *Channel) Entry(addon, version string) *Entry {
	if found := c.Variants(addon, version); len(found) > 0 && found[0].Version == version {
		return &found[0]
	}
	return nil
}

// Variants returns the entries that people mean by a version: its one entry, or
// one for each range of Kubernetes versions where its objects differ by range.
func (c *Channel) Variants(addon, version string) []Entry { return variants(c.Entries(addon), version) }

// variants returns a part of a sorted list, in which a version's variants are
// neighbours and come before the version itself would.
func variants(entries []Entry, version string) []Entry {
	end := sort.Search(len(entries), func(i int) bool {
		return bundle.CompareVersions(entries[i].Version, version) <= 0
	})
	if end < len(entries) && entries[end].Version == version {
		return entries[end : end+1]
	}
	isVariant := func(i int) bool { return bundle.BaseVersion(entries[i].Version) == version }
	for end > 0 && !isVariant(end-1) && strings.HasPrefix(entries[end-1].Version, version) {
		end--
	}
	start := end
	for start > 0 && isVariant(start-1) {
		start--
	}
	return entries[start:end]
}

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// CheckName reports why name cannot be a channel's name.
func CheckName(name string) error {
	switch {
	case !namePattern.MatchString(name) || len(name) > 63:
		return fmt.Errorf("channel name %q must be at most 63 lower-case letters, digits and hyphens, "+
			"starting with a letter", name)
	case name == "packages":
		return errors.New(`channel name "packages" is reserved for the routes`)
	}
	return nil
}

// Ref names a blob by its content.
type Ref struct {
	Digest digest.Digest `json:"digest"`
	// Size is the blob's length in bytes.
	Size int64 `json:"size"`
}

// RefTo returns the Ref of data.
func RefTo(data []byte) Ref { return Ref{digest.FromBytes(data), int64(len(data))} }

// Document returns the descriptor of a head, index or entry list.
func (r Ref) Document() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: DocumentMediaType, Digest: r.Digest, Size: r.Size}
}

// Bundle returns the descriptor of a bundle's OCI manifest.
func (r Ref) Bundle() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: r.Digest, Size: r.Size}
}

// check keeps a digest from becoming anything but a file name.
func (r Ref) check() error {
	hex, ok := strings.CutPrefix(string(r.Digest), "sha256:")
	if !ok || len(hex) != 64 || slices.ContainsFunc([]byte(hex), notHex) || r.Size <= 0 {
		return fmt.Errorf("%q of %d bytes is not a SHA-256 digest with a size", r.Digest, r.Size)
	}
	return nil
}

func notHex(c byte) bool { return (c < '0' || c > '9') && (c < 'a' || c > 'f') }

// decode reads and checks a document. One that is malformed is an integrity
// failure; one from a newer release is not.
func decode(data []byte, kind string, into interface{ check() error }) error {
	err := document.Unmarshal(data, kind, into)
	if err == nil {
		if err = into.check(); err != nil {
			err = fmt.Errorf("malformed %s document: %w", kind, err)
		}
	}
	if err == nil || errors.Is(err, document.ErrNewer) {
		return err
	}
	return fmt.Errorf("%w: %w", bundle.ErrIntegrity, err)
}
