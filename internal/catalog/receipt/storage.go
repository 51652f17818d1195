package receipt

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// MaxBytes is the most that is read of a receipt.
const MaxBytes = 256 << 20

// In a registry the receipt is a record that holds the summary and names a blob
// with the inventory. So a run with nothing to do learns that in one round trip.
type splitReceipt struct {
	Receipt
	Rest *channel.Ref `json:"rest,omitempty"`
}

// Read returns a catalog's receipt, or fails with [store.ErrNotFound].
func Read(ctx context.Context, s store.Store) (*Receipt, error) {
	r, inventory, err := ReadSummary(ctx, s)
	if err == nil {
		err = inventory(ctx)
	}
	return r, err
}

// ReadSummary is like [Read], but the receipt's inventory may be empty until the
// function that it returns has been called.
func ReadSummary(ctx context.Context, s store.Store) (r *Receipt, inventory func(context.Context) error, err error) {
	name := layout.ReceiptPath + " in " + s.String()
	inventory = func(context.Context) error { return nil }
	if store.FilesOf(s) != nil {
		data, err := ReadRaw(ctx, s)
		if err == nil {
			r, err = Parse(name, data)
		}
		return r, inventory, err
	}
	data, err := s.ReadRecord(ctx, store.ReceiptRecord, MaxBytes)
	if err != nil {
		return nil, nil, err
	}
	var n splitReceipt
	if r, err = Parse(name, data); err != nil || document.Unmarshal(data, Kind, &n) != nil || n.Rest == nil {
		return r, inventory, err
	}
	return r, func(ctx context.Context) error {
		data, err := store.Read(ctx, s, layout.ChannelsRepo, n.Rest.Document(), MaxBytes)
		if errors.Is(err, store.ErrNotFound) {
			return fmt.Errorf("%s: %w: its list of contents is missing", name, bundle.ErrIntegrity)
		} else if err != nil {
			return err
		}
		rest, err := Parse(name, data)
		if err == nil {
			r.Inventory = rest.Inventory
		}
		return err
	}, nil
}

// ReadRaw returns a catalog's receipt as a file, or fails with [store.ErrNotFound].
func ReadRaw(ctx context.Context, s store.Store) ([]byte, error) {
	if store.FilesOf(s) != nil {
		return s.ReadRecord(ctx, store.ReceiptRecord, MaxBytes)
	}
	r, err := Read(ctx, s)
	if err != nil {
		return nil, err
	}
	return document.Marshal(r)
}

// ReadFile reads a receipt that was carried out of a site. A fault in it is bad
// input, and no integrity failure.
func ReadFile(path string) (*Receipt, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := layout.ReadAll(f, MaxBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %v", path, err)
	}
	r, err := parse(path, data)
	if err == nil && r.Contents == "" { // a delta names its site by that
		return nil, fmt.Errorf(`%s:1: it has no "contents": save the site's receipt again`, path)
	}
	return r, err
}

// Seal works out the receipt's Contents, and the Counts of all but views. It
// returns the inventory, of which Contents is the digest.
func (r *Receipt) Seal() ([]byte, error) {
	r.APIVersion, r.Kind = document.APIVersion, Kind
	held, err := document.Marshal(Receipt{APIVersion: r.APIVersion, Kind: Kind, Inventory: r.Inventory})
	if err != nil {
		return nil, err
	}
	r.Contents, r.Counts = digest.FromBytes(held), Counts{Blobs: len(r.Digests()), Views: r.Counts.Views}
	for _, item := range r.Items {
		if item.IsImage() {
			r.Counts.Images++
		} else {
			r.Counts.Bundles++
		}
	}
	return held, nil
}

// Write replaces a catalog's receipt, having sealed it.
func Write(ctx context.Context, s store.Store, r Receipt) error {
	held, err := r.Seal()
	if err != nil {
		return err
	}
	if store.FilesOf(s) == nil {
		return writeSplit(ctx, s, r, bundle.NewBlob(channel.DocumentMediaType, held))
	}
	data, err := document.Marshal(r)
	if err != nil {
		return err
	}
	return s.WriteRecord(ctx, store.ReceiptRecord, data)
}

func writeSplit(ctx context.Context, s store.Store, r Receipt, held bundle.Blob) error {
	n := splitReceipt{Receipt: Receipt{APIVersion: r.APIVersion, Kind: Kind, Summary: r.Summary}}
	if r.Counts.Blobs > 0 {
		n.Rest = &channel.Ref{Digest: held.Digest, Size: held.Size}
	}
	data, err := document.Marshal(n)
	if err != nil {
		return err
	}
	if n.Rest == nil {
		return s.WriteRecord(ctx, store.ReceiptRecord, data)
	}
	if err := store.PutAll(ctx, s, layout.ChannelsRepo, held); err != nil {
		return err
	}
	return s.WriteRecord(ctx, store.ReceiptRecord, data, held.Descriptor)
}
