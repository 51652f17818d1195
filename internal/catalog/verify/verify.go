// Package verify checks a whole catalog: every head, digest, tag and static
// view. It only reads. Repair is left to package mirror.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// concurrency is how many things are read at a time.
const concurrency = 16

// Options says what is accepted. The zero value checks no signature.
type Options struct {
	Client client.Options
	// IndexPage makes what index.html should hold. Nil leaves it unchecked.
	IndexPage mirror.IndexPage
}

// Report says what was checked, and what is wrong with it.
type Report struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Catalog    string       `json:"catalog"`
	Role       channel.Role `json:"role,omitempty"`
	// Trusted says that the heads' signatures were checked.
	Trusted  bool      `json:"trusted"`
	Channels []Channel `json:"channels"`
	// Checked counts what was found whole.
	Checked receipt.Counts `json:"checked"`
	// NotMirrored counts the bundles that a mirror of part of a channel leaves out.
	NotMirrored int `json:"notMirrored"`
	// MissingImages counts the problems that are images which a mirror with images lacks.
	MissingImages int `json:"missingImages,omitempty"`
	// ImageRegistry is where the static views say that images are.
	ImageRegistry string    `json:"imageRegistry,omitempty"`
	Problems      []Problem `json:"problems"`
	Warnings      []string  `json:"warnings,omitempty"`
}

// Channel is a channel whose head was accepted.
type Channel struct {
	Name     string `json:"name"`
	Sequence uint64 `json:"sequence"`
}

// Problem is one thing that is missing, damaged or not to be trusted.
type Problem struct {
	// Subject is a file, a channel, a bundle or an image.
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
}

// Err returns the problems as one integrity failure, or nil if there are none.
func (r *Report) Err() error {
	if len(r.Problems) == 0 {
		return nil
	}
	const shown = 100
	var s strings.Builder
	for _, p := range r.Problems[:min(len(r.Problems), shown)] {
		fmt.Fprintf(&s, "\n  %s: %s", p.Subject, p.Reason)
	}
	if more := len(r.Problems) - shown; more > 0 {
		fmt.Fprintf(&s, "\n  and %d more, which -o json lists", more)
	}
	return fmt.Errorf("%s: %w:%s", r.Catalog, bundle.ErrIntegrity, s.String())
}

type checker struct {
	store  store.Store
	opts   Options
	client *client.Client
	// receipt is nil where there is none to go by.
	receipt *receipt.Receipt
	// items are the receipt's, by name.
	items map[string]receipt.Item
	// served says that the catalog is read through bundle-server, which makes its own views, and may leave out history.
	served bool
	// copied says that the catalog is or began as a copy, so that it may lack history.
	copied bool
	// files holds the size of each file, where the catalog can be listed.
	files map[string]int64

	mu     sync.Mutex
	report Report
	// read holds the blobs that have been looked at, by digest and, in a
	// registry, repository.
	read map[[2]string]bool
}

// Run checks a catalog. It fails only if it cannot look: what it finds is in the report.
func Run(ctx context.Context, s store.Store, opts Options) (*Report, error) {
	c := &checker{store: s, opts: opts, read: map[[2]string]bool{}, report: Report{
		APIVersion: document.APIVersion, Kind: "VerifyReport", Catalog: s.String(),
		Trusted:  opts.Client.Verifier != nil,
		Channels: []Channel{}, Problems: []Problem{},
	}}
	c.client = client.FromSource(source{s, c}, opts.Client)
	names, err := c.checkCatalog(ctx)
	if err != nil {
		return nil, err
	}
	channels, err := c.checkChannels(ctx, names)
	if err != nil {
		return nil, err
	}
	if err := c.checkItems(ctx, channels); err != nil {
		return nil, err
	}
	if len(channels) == len(c.report.Channels) && !slices.ContainsFunc(c.report.Problems, isAboutChannel) {
		if err := c.checkViews(ctx, channels); err != nil {
			return nil, err
		}
	}
	if err := c.checkOtherBlobs(ctx); err != nil {
		return nil, err
	}
	slices.SortFunc(c.report.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Reason, b.Reason))
	})
	c.report.Problems = slices.Compact(c.report.Problems)
	digests := map[string]bool{}
	for key := range c.read {
		digests[key[0]] = true
	}
	c.report.Checked.Blobs = len(digests)
	return &c.report, nil
}

// isAboutChannel reports whether the views cannot be checked, since they follow from the channels.
func isAboutChannel(p Problem) bool { return strings.HasPrefix(p.Subject, "channel ") }

func (c *checker) problemf(subject, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Problems = append(c.report.Problems, Problem{subject, fmt.Sprintf(format, args...)})
}

// record records a fault of the catalog's, and returns any other error.
func (c *checker) record(subject string, err error) error {
	switch {
	case errors.Is(err, bundle.ErrIntegrity), errors.Is(err, trust.ErrUntrusted):
		c.problemf(subject, "%s", strings.ReplaceAll(err.Error(), bundle.ErrIntegrity.Error()+": ", ""))
	case errors.Is(err, store.ErrNotFound):
		c.problemf(subject, "it is missing")
	case err != nil:
		return fmt.Errorf("%s: %w", subject, err)
	}
	return nil
}

func (c *checker) count(counter *int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*counter++
}

// checkCatalog reads the files at the top, and returns the channels that any of them knows of.
func (c *checker) checkCatalog(ctx context.Context) (names []string, err error) {
	// A writer names a new channel in the catalog first, so the listing comes first here.
	listErr := c.list(ctx)
	catalog, catalogErr := c.store.Catalog(ctx)
	if catalogErr == nil {
		c.report.Role, names = catalog.Role, slices.Clone(catalog.Channels)
	} else if err := c.record(layout.CatalogPath, catalogErr); err != nil {
		return nil, catalogErr
	}
	if listErr != nil {
		return nil, listErr
	}
	for path := range c.files {
		if name, ok := layout.ParseHeadPath(path); ok {
			if catalog != nil && !slices.Contains(catalog.Channels, name) {
				c.problemf(layout.CatalogPath, "it does not list channel %s", name)
			}
			names = append(names, name)
		}
	}
	c.served = c.isServer(ctx)
	if c.served {
		c.report.Warnings = append(c.report.Warnings,
			"this is a server, so static views and history are not checked; verify the catalog behind it for those")
	}
	rec, err := receipt.Read(ctx, c.store)
	absent := errors.Is(err, store.ErrNotFound)
	c.copied = !absent || c.report.Role != channel.Origin
	switch {
	case absent && errors.Is(catalogErr, store.ErrNotFound) && len(names) == 0:
		return nil, layout.NoCatalog{At: c.store}
	case c.report.Role == channel.Origin: // its receipt, if any, is of the day on which it moved
	case absent && c.overHTTP():
		c.report.Warnings = append(c.report.Warnings,
			"the host gives no mirror.json, so images and static views are not checked")
	case absent && c.report.Role == "":
	case err != nil:
		return names, c.record(layout.ReceiptPath, err)
	default:
		c.receipt, c.items = rec, rec.ByName()
		if !rec.Finished {
			c.problemf(layout.ReceiptPath, "the last run has not finished")
		}
		for _, name := range rec.Missing {
			c.problemf(name, "the last run could not fetch it")
		}
		for _, h := range rec.Heads {
			if !c.served { // which may be told to leave channels out
				names = append(names, h.Channel)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func (c *checker) list(ctx context.Context) error {
	tree, ok := c.store.(store.FileStore)
	if !ok {
		return nil
	}
	files, err := tree.Files().List(ctx, "")
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	c.files = make(map[string]int64, len(files))
	for _, f := range files {
		c.files[f.Path] = f.Size
	}
	return err
}

func (c *checker) overHTTP() bool {
	_, isTree := c.store.(store.FileStore)
	return isTree && c.files == nil
}

// isServer tells bundle-server from a static host, which has the mirror's own files too.
func (c *checker) isServer(ctx context.Context) bool {
	tree, ok := c.store.(store.FileStore)
	if !ok || !c.overHTTP() {
		return false
	}
	if answer, err := tree.ReadFile(ctx, "healthz", 3); err != nil || string(answer) != "ok\n" {
		return false
	}
	_, err := tree.Files().Stat(ctx, mirror.ViewKeysPath)
	return err != nil
}

// omitted reports whether a delta leaves a blob to its base.
func (c *checker) omitted(d digest.Digest) bool {
	if c.receipt == nil {
		return false
	}
	_, found := slices.BinarySearch(c.receipt.Omitted, d)
	return found
}
