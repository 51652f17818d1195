// Package registry keeps a catalog in an OCI registry. A bundle is
// PATH/ADDON:VERSION. Everything else is a tag in PATH/bundlectl-channels:
//
//	000000000000.start               the first tag; see tags.go
//	SEQUENCE.CHANNEL.gap             a higher head follows; see poll.go
//	catalog                          the catalog's description
//	SEQUENCE.CHANNEL.DIGEST          a head; readers take the highest
//	change.CHANNEL.BASE.ID           a proposed change
//	addon.NAME[_VERSION_DIGEST_N]    an add-on exists; a claim on one of its versions
//
// Registries have no compare-and-swap, so no tag on which writers could race is
// ever moved. heads.go and claim.go say how they agree instead.
package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/singleflight"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// Store implements [store.Registry].
type Store struct {
	remote *Remote
	host   string
	path   string

	mu sync.Mutex
	// heads holds each channel's last head, whose tag names its content.
	heads map[string]taggedHead
	// marked holds the add-ons that are known to have a tag in ChannelsRepo.
	marked map[string]bool
	// listed is the last listing of ChannelsRepo.
	listed view

	// writes lets goroutines share the write of a mark or a blob.
	writes singleflight.Group
	// stored holds the digests of the configs and fillers that ChannelsRepo has.
	stored sync.Map
	// standard says that documents are written as standard images.
	standard atomic.Bool
	// pollFailed holds the tags from which the registry would not start a short page.
	pollFailed sync.Map
}

// Open returns the catalog at oci://HOST/PATH. It makes no request yet.
func Open(address string, opts Options) (*Store, error) {
	host, path, _ := strings.Cut(strings.TrimPrefix(address, "oci://"), "/")
	if strings.Contains(address, "@") { // a password may hold a slash
		return nil, errors.New(`a registry's address cannot hold a digest or credentials: want oci://HOST/PATH, ` +
			`and use "docker login"`)
	}
	path = strings.TrimSuffix(path, "/")
	if path != "" && layout.CheckRepo(path) != nil {
		return nil, fmt.Errorf("%s is not a catalog's address: want oci://HOST/PATH, in lower case and with no tag",
			address)
	}
	remote, err := NewRemote(host, opts)
	if err != nil {
		return nil, err
	}
	s := &Store{remote: remote, host: host, path: path, heads: map[string]taggedHead{}, marked: map[string]bool{}}
	s.standard.Store(opts.StandardTypes)
	return s, nil
}

func (s *Store) String() string { return strings.TrimSuffix("oci://"+s.host+"/"+s.path, "/") }

// Repository returns the registry's name for one of the catalog's repositories.
// Images stand directly below the catalog's path, where relocation looks for them.
func (s *Store) Repository(repo string) string {
	return strings.TrimPrefix(s.path+"/"+strings.TrimPrefix(repo, layout.ImagesPrefix), "/")
}

// Catalog implements [store.Store].
func (s *Store) Catalog(ctx context.Context) (*channel.Catalog, error) {
	v, err := s.describe(ctx, s.listChannels)
	if err != nil {
		return nil, err
	}
	return v.Catalog, nil
}

// UpdateCatalog implements [store.Store]. The last writer wins. Writers of a new
// catalog all say the same, and a purge reads back what it wrote.
func (s *Store) UpdateCatalog(ctx context.Context, edit func(*channel.Catalog) error) error {
	return s.UpdateRecord(ctx, store.CatalogRecord, func(old []byte) ([]byte, error) {
		return store.EditCatalog(old, func(c *channel.Catalog) error {
			defer func() { c.Channels = nil }()
			return edit(c)
		})
	})
}

// Addons implements [store.Store]. Few registries list their repositories, so
// each add-on leaves a tag in ChannelsRepo.
func (s *Store) Addons(ctx context.Context) ([]string, error) {
	tags, err := s.Tags(ctx, layout.ChannelsRepo)
	return addonsOf(tags), err
}

func addonsOf(tags []string) []string {
	var names []string
	for _, tag := range tags {
		if rest, ok := strings.CutPrefix(tag, addonPrefix); ok {
			if name, _, _ := strings.Cut(rest, separator); bundle.CheckName(name) == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Tags implements [store.Store].
func (s *Store) Tags(ctx context.Context, repo string) ([]string, error) {
	if err := layout.CheckRepo(repo); err != nil {
		return nil, err
	}
	var tags []string
	var err error
	if repo == layout.ChannelsRepo { // so that no later poll can give an older head than these tags show
		var v view
		v, err = s.list(ctx)
		tags = slices.Clone(v.tags)
	} else {
		tags, err = s.remote.Tags(ctx, s.Repository(repo))
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return tags, err
}

// Tag implements [store.Store].
func (s *Store) Tag(ctx context.Context, repo, tag string) (ocispec.Descriptor, error) {
	if err := layout.CheckTag(repo, tag); err != nil {
		return ocispec.Descriptor{}, err
	}
	m, err := s.remote.Manifest(ctx, s.Repository(repo), tag)
	return m.Descriptor, err
}

// Blob implements [store.Store].
func (s *Store) Blob(ctx context.Context, repo string, d ocispec.Descriptor) (io.ReadCloser, error) {
	if err := errors.Join(layout.CheckRepo(repo), layout.CheckDigest(d.Digest)); err != nil {
		return nil, err
	}
	if !IsManifest(d.MediaType) {
		return s.remote.Blob(ctx, s.Repository(repo), d.Digest)
	}
	m, err := s.remote.Manifest(ctx, s.Repository(repo), string(d.Digest))
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(m.Data)), nil
}

// Stat implements [store.Store].
func (s *Store) Stat(ctx context.Context, repo string, d digest.Digest) (ocispec.Descriptor, error) {
	if err := errors.Join(layout.CheckRepo(repo), layout.CheckDigest(d)); err != nil {
		return ocispec.Descriptor{}, err
	}
	// Blobs first: some registries answer 500 when asked for one as a manifest.
	found, err := s.remote.StatBlob(ctx, s.Repository(repo), d)
	if errors.Is(err, store.ErrNotFound) {
		return s.remote.StatManifest(ctx, s.Repository(repo), string(d))
	}
	return found, err
}

// Exists implements [store.Registry].
func (s *Store) Exists(ctx context.Context, repo string, d ocispec.Descriptor) (bool, error) {
	var err error
	if IsManifest(d.MediaType) {
		_, err = s.remote.StatManifest(ctx, s.Repository(repo), string(d.Digest))
	} else {
		_, err = s.remote.StatBlob(ctx, s.Repository(repo), d.Digest)
	}
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Mount implements [store.Mounter].
func (s *Store) Mount(ctx context.Context, repo, from string, d ocispec.Descriptor, open store.Opener) error {
	err := s.remote.PutBlob(ctx, s.Repository(repo), d, open, s.Repository(from))
	if err == nil || ctx.Err() != nil {
		return err
	}
	return s.Put(ctx, repo, d, open) // some registries refuse a mount outright
}

// Put implements [store.Store].
func (s *Store) Put(ctx context.Context, repo string, d ocispec.Descriptor, open store.Opener) error {
	if err := errors.Join(layout.CheckRepo(repo), layout.CheckDigest(d.Digest)); err != nil {
		return err
	}
	if !IsManifest(d.MediaType) {
		return s.remote.PutBlob(ctx, s.Repository(repo), d, open, "")
	}
	r, err := store.Verifying(open, d)()
	if err != nil {
		return err
	}
	data, err := layout.ReadAll(r, MaxManifestBytes)
	if err != nil {
		return err
	}
	return s.remote.PutManifest(ctx, s.Repository(repo), string(d.Digest), bundle.Blob{Descriptor: d, Data: data})
}

// SetTag implements [store.Store].
func (s *Store) SetTag(ctx context.Context, repo, tag string, manifest bundle.Blob) error {
	if err := layout.CheckTag(repo, tag); err != nil {
		return err
	}
	if !strings.HasPrefix(repo, layout.ImagesPrefix) {
		if err := s.markOnce(ctx, repo); err != nil {
			return err
		}
	}
	return s.remote.PutManifest(ctx, s.Repository(repo), tag, manifest)
}

// markOnce gives an add-on a tag, unless it has one. Its versions are often
// stored side by side, and share the write.
func (s *Store) markOnce(ctx context.Context, addon string) error {
	_, err, _ := s.writes.Do(addon, func() (any, error) {
		s.mu.Lock()
		marked := s.marked[addon]
		s.mu.Unlock()
		if marked {
			return nil, nil
		}
		return nil, s.mark(ctx, addon, addonPrefix+addon)
	})
	return err
}

// mark writes one of an add-on's tags. It holds the time, for garbage collection.
func (s *Store) mark(ctx context.Context, addon, tag string) error {
	if err := s.writeDocument(ctx, tag, []byte(time.Now().UTC().Format(time.RFC3339))); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marked[addon] = true
	return nil
}

// Close implements [store.Store].
func (*Store) Close(context.Context) error { return nil }
