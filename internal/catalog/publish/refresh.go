package publish

import (
	"context"
	"errors"
	"fmt"

	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// Refresh works every range in a channel out again with this release's table.
func (w *Writer) Refresh(ctx context.Context, name string) (*Report, error) {
	base, err := w.existing(ctx, name, toEdit)
	if err != nil {
		return nil, err
	}
	if base.Index.Newest().Minor > kube.NewestMinor() {
		return nil, fmt.Errorf("channel %s knows Kubernetes %s and this release only %s: upgrade bundlectl",
			name, base.Index.NewestKubernetes, newestKubernetes())
	}
	if base, err = w.client.LoadLists(ctx, base, base.Names()); err != nil {
		return nil, err
	}
	type job struct {
		routes.NamedEntry
		fit channel.Fit
	}
	var jobs []*job
	for _, e := range routes.List(base).Entries {
		jobs = append(jobs, &job{NamedEntry: e})
	}
	err = each(ctx, jobs, func(ctx context.Context, j *job) (err error) {
		j.fit, err = w.recomputeFit(ctx, j.NamedEntry)
		return err
	})
	if err != nil {
		return nil, err
	}

	d := newDraft(base, nil)
	d.force = true // what an API server rejects is not offered, whoever requires it
	d.change.NewestKubernetes, d.change.Refresh = newestKubernetes(), true
	for _, j := range jobs {
		if !j.Equal(j.fit) {
			d.change.Edits = append(d.change.Edits, rangeEdit(j.Name, j.Version, j.fit))
		}
	}
	if len(d.change.Edits) > 0 || base.Index.NewestKubernetes != newestKubernetes() {
		d.change.Event = &channel.Event{Op: "refresh", Detail: "up to Kubernetes " + newestKubernetes()}
	}
	return w.write(ctx, d)
}

func (w *Writer) recomputeFit(ctx context.Context, e routes.NamedEntry) (channel.Fit, error) {
	b, err := w.client.Bundle(ctx, e.Pick(e.Name))
	if err != nil {
		return channel.Fit{}, err
	}
	fit, err := fitOf(b, e.Declared, e.FeatureGates...)
	if errors.Is(err, kube.ErrEmptyRange) { // it runs nowhere, which is a result here and no reason to stop
		err = nil
	}
	fit.SetIn = e.SetIn
	return fit, err
}
