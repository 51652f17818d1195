package publish

import (
	"context"

	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

// These are for a caller that works out its own edits.

// Read returns a channel that this writer's keys vouch for, with the entries of
// these add-ons and of all that they may require.
func (w *Writer) Read(ctx context.Context, name string, addons ...string) (*channel.Channel, error) {
	ch, err := w.existing(ctx, name, toRead)
	if err != nil {
		return nil, err
	}
	return w.client.LoadLists(ctx, ch, ch.Index.Closure(addons))
}

// Base is Read for a channel that is about to be written. One that does not
// exist yet is empty.
func (w *Writer) Base(ctx context.Context, name string, addons ...string) (*channel.Channel, error) {
	ch, err := w.load(ctx, name, toEdit)
	if err != nil {
		return nil, err
	}
	return w.client.LoadLists(ctx, ch, ch.Index.Closure(addons))
}

// Client reads the catalog, and checks digests but no signatures.
func (w *Writer) Client() *client.Client { return w.client }

// Batch is edits that make one head together.
type Batch struct {
	Edits []channel.Edit
	// NewestKubernetes is the newest minor for which the edits' ranges were worked out.
	NewestKubernetes string
	// Force is [Options.Force] for requirements, and for this batch alone.
	Force bool
}

// Apply makes edits that were worked out from a [Writer.Base].
func (w *Writer) Apply(ctx context.Context, base *channel.Channel, batch Batch) (*Report, error) {
	d := newDraft(base, batch.Edits)
	d.change.NewestKubernetes, d.force = batch.NewestKubernetes, batch.Force
	return w.write(ctx, d)
}
