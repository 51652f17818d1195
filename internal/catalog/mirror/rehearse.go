package mirror

import (
	"context"

	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/pkg/channel"
)

// rehearse makes the refusals that planning would, where the destination is not
// a mirror yet: the lease's files would stay behind there. A mirror has them
// already, and under the lease it spares the source the documents that it holds.
func (r *run) rehearse(ctx context.Context) error {
	if r.before.receipt.Kind != "" {
		return nil
	}
	if err := r.checkPlatforms(); err != nil {
		return err
	}
	if err := r.rehearsePlace(ctx); err != nil || !r.opts.filtered() {
		return err
	}
	p := &plan{channels: make([]*channelPlan, len(r.heads))}
	err := parallel.Each(ctx, indices(r.heads), channelsAtOnce, func(ctx context.Context, i int) error {
		ch, err := r.load(ctx, r.heads[i])
		p.channels[i] = &channelPlan{Channel: ch}
		return err
	})
	if err != nil {
		return err
	}
	r.rehearsed = map[channel.Ref]*channel.Channel{}
	for _, c := range p.channels {
		r.rehearsed[c.Head.Index] = c.Channel
	}
	_, err = r.choose(ctx, p)
	return err
}

func (r *run) rehearsePlace(ctx context.Context) error {
	// What is listed without the lease may change, so none of it is kept.
	defer func() { r.to = newDestination(r.to.Store) }()
	if err := r.to.takeStock(ctx, r.before.receipt); err != nil || r.checkUnused(true) == nil {
		return err
	}
	// The files may be those of a run that has just begun, which wrote its receipt first.
	if err := r.surveyDestination(ctx, nil); err != nil {
		return err
	}
	return r.checkUnused(true)
}
