package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/util/wait"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

const (
	// A resolution that takes longer than resolveWait goes on in the background,
	// so that a source which does not answer holds up no worker.
	resolveWait    = time.Second
	resolveTimeout = 10 * time.Minute
	// resolutionsPerSource bounds the memory that a start with many Addons takes.
	resolutionsPerSource = 2
)

var (
	errInvalid = errors.New("invalid spec")
	// errResolving stands for the outcome of a changed Addon's first resolution until that has ended.
	errResolving = errors.New("waiting for the source to answer")
)

// resolver holds the resolutions of one Addon.
type resolver struct {
	// running is the one under way, and accepted the last good one. Either may be nil.
	running, accepted *resolution
	positions         positions
	// channel is the last that was read, even if nothing in it fits.
	channel *channel.Channel

	// inputs is what the last attempt was for, err how it ended, and due the time of the next.
	inputs   string
	err      error
	due      time.Time
	failures int
}

// resolution is one attempt to turn an Addon into objects.
type resolution struct {
	addon      *Addon
	cluster    addon.Cluster
	parameters map[string]string
	cancel     context.CancelFunc
	done       chan struct{}

	// These may be read once done is closed.
	selection *addon.Selection
	objects   compactObjects
	channel   *channel.Channel
	blobs     map[digest.Digest][]byte
	positions positions
	err       error
	ended     time.Time

	// replaces holds what was installed when the resolution was accepted.
	replaces map[string]digest.Digest
}

// resolveIfDue resolves when the interval is up, and at once when the Addon, its
// parameters or the cluster's version have changed. It returns the last attempt's error.
func (r *reconciler) resolveIfDue(ctx context.Context, a *Addon, s *state) error {
	interval, next, err := r.newResolution(ctx, a)
	if err != nil {
		s.stop()
		s.failures++
		s.due = time.Now().Add(backoff(s.failures))
		return err
	}
	if inputs := fmt.Sprint(a.Generation, a.Annotations, next.cluster.Kubernetes, next.parameters); inputs != s.inputs {
		s.stop()
		s.inputs, s.err, s.due = inputs, errResolving, time.Time{}
	}
	if s.running == nil && !time.Now().Before(s.due) {
		if err := r.start(ctx, next, s); err != nil {
			s.due = time.Now().Add(firstRetry)
			return err
		}
	}
	if s.running == nil || !s.running.hasEnded() {
		return s.err
	}
	s.err = r.accept(ctx, a, s)
	s.failures++
	if s.err == nil {
		s.failures = 0
	} else {
		interval = min(interval, backoff(s.failures))
	}
	s.due = time.Now().Add(wait.Jitter(interval, 0.1)) // a fleet must not ask all at once
	return s.err
}

func (r *reconciler) newResolution(ctx context.Context, a *Addon) (interval time.Duration, res *resolution, err error) {
	interval, err = duration("interval", a.Spec.Interval, 5*time.Minute)
	if err != nil {
		return 0, nil, err
	}
	res = &resolution{addon: a.DeepCopy(), done: make(chan struct{})}
	res.cluster, err = r.cluster.Facts(ctx, "")
	if err != nil {
		return 0, nil, err
	}
	res.parameters, err = r.sharedParameters(ctx, a)
	return interval, res, err
}

func duration(field, text string, byDefault time.Duration) (time.Duration, error) {
	if text == "" {
		return byDefault, nil
	}
	d, err := trust.ParseDuration(text)
	if err != nil || d < time.Second {
		return 0, fmt.Errorf("%w: %s %q is not a duration of a second or more, such as 5m", errInvalid, field, text)
	}
	return d, nil
}

// start begins a resolution, and waits a moment for it.
func (r *reconciler) start(ctx context.Context, res *resolution, s *state) error {
	// As the Addon's account, since a ConfigMap that it may not read must stay closed to it.
	account, err := r.impersonate(res.addon, s)
	if err != nil {
		return err
	}
	res.cluster.ConfigMaps = account.ConfigMap
	s.positions.load(res.addon.Status)
	res.positions = s.positions.clone()
	if s.accepted != nil {
		res.blobs = s.accepted.blobs
	}
	background, cancel := context.WithTimeout(context.WithoutCancel(ctx), resolveTimeout)
	res.cancel, s.running = cancel, res
	go func() {
		defer cancel()
		res.err = r.resolve(background, res)
		res.ended = time.Now()
		close(res.done)
	}()
	select {
	case <-res.done:
	case <-time.After(resolveWait):
		context.AfterFunc(background, func() {
			<-res.done
			r.watcher.enqueue(res.addon.Name, 0)
		})
	}
	return nil
}

// stop abandons the resolution that is under way.
func (s *resolver) stop() {
	if s.running != nil {
		s.running.cancel()
		s.running = nil
	}
}

func (res *resolution) hasEnded() bool {
	select {
	case <-res.done:
		return true
	default:
		return false
	}
}

// accept takes the outcome of the resolution that has ended.
func (r *reconciler) accept(ctx context.Context, a *Addon, s *state) error {
	res := s.running
	s.running, s.positions = nil, res.positions
	res.positions.store(&a.Status)
	if res.channel != nil {
		// With no keys nothing else notices a replica that lags, and has yet to hear of a yank.
		if s.channel != nil && a.Spec.Trust == nil {
			if err := res.channel.Head.Follows(s.channel.Head, nil); err != nil {
				return err
			}
		}
		s.channel = res.channel
	}
	if res.err != nil {
		return res.err
	}
	res.replaces = map[string]digest.Digest{}
	var dependencies []string
	for _, chosen := range res.selection.Addons {
		record, err := r.cluster.Record(ctx, chosen.Name)
		if err != nil {
			return err
		}
		if record != nil {
			res.replaces[chosen.Name] = record.Digest
		}
		if chosen.Name != a.Name {
			dependencies = append(dependencies, chosen.Name)
		}
	}
	s.accepted, s.channel = res, res.channel
	status := &a.Status
	status.Kubernetes, status.Dependencies = res.cluster.Kubernetes.String(), dependencies
	status.Warnings, status.Sequence = res.selection.Warnings, 0
	if res.channel != nil {
		status.Sequence = res.channel.Head.Sequence
	} else {
		status.Yanked = ""
	}
	return nil
}
