package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/util/wait"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/addon/customize"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
)

const defaultInterval = 5 * time.Minute

var errInvalid = errors.New("invalid spec")

// resolution is the outcome of the last attempts to resolve an Addon.
type resolution struct {
	// selection is the last good one, and replaces what was installed then.
	selection *addon.Selection
	replaces  map[string]digest.Digest
	head      *channel.Head
	blobs     map[digest.Digest][]byte
	sequences sequences

	// asked is what the last attempt was for, err how it ended, and due the time of the next.
	asked    string
	err      error
	due      time.Time
	attempts int
}

// resolveIfDue resolves when the interval is up, and at once when the Addon or
// the cluster's version has changed. It returns the last attempt's error.
func (r *reconciler) resolveIfDue(ctx context.Context, addon *Addon, s *state) error {
	interval, err := addon.interval()
	if err != nil {
		s.due = time.Now().Add(r.Resync)
		return err
	}
	version, err := r.cluster.Version(ctx)
	if err != nil {
		s.due = time.Now().Add(firstRetry)
		return err
	}
	asked := fmt.Sprint(addon.Generation, addon.Annotations, version)
	if asked == s.asked && time.Now().Before(s.due) {
		return s.err
	}
	s.asked, s.err = asked, r.resolve(ctx, addon, s, version)
	if s.attempts++; s.err == nil {
		s.attempts = 0
	} else {
		interval = min(interval, backoff(s.attempts))
	}
	s.due = time.Now().Add(wait.Jitter(interval, 0.1)) // a fleet must not ask all at once
	return s.err
}

func (a *Addon) interval() (time.Duration, error) {
	if a.Spec.Interval == "" {
		return defaultInterval, nil
	}
	interval, err := trust.ParseDuration(a.Spec.Interval)
	if err != nil || interval < time.Second {
		return 0, fmt.Errorf("%w: interval %q is not a duration of a second or more, such as 5m", errInvalid, a.Spec.Interval)
	}
	return interval, nil
}

func (r *reconciler) resolve(ctx context.Context, a *Addon, s *state, version kube.Version) error {
	spec, err := a.Spec.listSpec()
	if err != nil {
		return err
	}
	list, err := addon.Remote(a.Name, spec)
	if err == nil {
		err = customize.Check(list)
	}
	if err == nil && a.Spec.Trust != nil && list.Addons[0].Direct() {
		err = errors.New("trust applies to a catalog, since only channels are signed; pin a direct reference by its digest")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errInvalid, err)
	}
	// As the Addon's account, since a ConfigMap that it may not read must stay closed to it.
	acting, err := r.actAs(a, s)
	if err != nil {
		return err
	}
	facts := addon.Cluster{Kubernetes: version, Installed: r.cluster, ConfigMaps: acting.ConfigMap}
	if facts.ID, err = r.cluster.ID(ctx); err != nil {
		return err
	}
	if facts.Elsewhere, err = r.otherAddons(ctx, a); err != nil {
		return err
	}
	s.sequences.merge(a.Status.Sequences)
	s.sequences.current = 0
	source := &source{reconciler: r, addon: a, memory: &s.sequences, known: s.blobs}
	defer source.close(ctx)
	sources := choose.Sources{Open: source.open}
	if sources.Network, err = source.network(ctx); err != nil {
		return err
	}

	selection, err := choose.Objects(ctx, addon.Request{List: list}, facts, sources)
	a.Status.Sequences, a.Status.Sequence = s.sequences.all(), cmp.Or(s.sequences.current, a.Status.Sequence)
	if errors.Is(err, choose.ErrNoCatalog) {
		return fmt.Errorf("%w: %w: give one of catalog, url, git, oci and configMap", errInvalid, err)
	} else if err != nil {
		return err
	}
	return r.accept(ctx, a, s, selection, source.used, version)
}

func (r *reconciler) accept(ctx context.Context, addon *Addon, s *state, selection *addon.Selection, blobs map[digest.Digest][]byte, version kube.Version) error {
	head := cmp.Or(selection.Heads...)
	// With no keys nothing else notices a replica that lags, and has yet to hear of a yank.
	if head != nil {
		if err := head.Follows(s.head, nil); err != nil {
			return err
		}
	}
	replaces, dependencies := map[string]digest.Digest{}, []string(nil)
	for _, chosen := range selection.Addons {
		record, err := r.cluster.Record(ctx, chosen.Name)
		if err != nil {
			return err
		}
		if record != nil {
			replaces[chosen.Name] = record.Digest
		}
		if chosen.Name != addon.Name {
			dependencies = append(dependencies, chosen.Name)
		}
	}
	s.selection, s.replaces, s.head, s.blobs = selection, replaces, head, blobs
	status := &addon.Status
	status.Kubernetes, status.Dependencies, status.Warnings, status.Sequence = version.String(), dependencies, selection.Warnings, 0
	if head != nil {
		status.Sequence = head.Sequence
	}
	return nil
}

// otherAddons names the add-ons that another Addon decides: its own, and a shared
// dependency if its name sorts first. Two that applied one add-on would undo each other.
func (r *reconciler) otherAddons(ctx context.Context, addon *Addon) (names []string, err error) {
	var all AddonList
	if err := r.watcher.cache.List(ctx, &all); err != nil {
		return nil, err
	}
	for _, other := range all.Items {
		if other.Name != addon.Name {
			names = append(names, other.Name)
		}
		if other.Name < addon.Name {
			names = append(names, other.Status.Dependencies...)
		}
	}
	return names, nil
}

// sequences is a [trust.Memory] that an Addon's status keeps across restarts.
type sequences struct {
	highest map[string]uint64
	// current is the record that was last asked for.
	current uint64
}

// Advance needs no lock: an Addon has one channel, and one round at a time.
func (m *sequences) Advance(key string, seen trust.Position) (trust.Position, error) {
	m.merge(map[string]uint64{key: seen.Sequence})
	m.current = m.highest[key]
	return trust.Position{Sequence: m.current}, nil
}

func (m *sequences) merge(seen map[string]uint64) {
	for key, sequence := range seen {
		if sequence == 0 {
			continue
		}
		if m.highest == nil {
			m.highest = map[string]uint64{}
		}
		m.highest[key] = max(m.highest[key], sequence)
	}
}

func (m *sequences) all() map[string]uint64 { return maps.Clone(m.highest) }
