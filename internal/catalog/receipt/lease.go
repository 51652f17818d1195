package receipt

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/retry"
	"bundlectl.dev/internal/catalog/store"
)

const (
	maxLeaseBytes    = 4096
	defaultLeaseTime = time.Minute
)

// ErrLeaseLost means that another run has taken the mirror over.
var ErrLeaseLost = errors.New("another run took over the mirror")

// record is the stored lease. One with no holder is free.
type record struct {
	Holder  string    `json:"holder,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// Machine and PID let a run on the same machine see that the holder was killed.
	Machine string `json:"machine,omitempty"`
	PID     int    `json:"pid,omitempty"`
}

// LeaseOptions changes how a lease is taken.
type LeaseOptions struct {
	// Waiting is called once, if another run holds the lease.
	Waiting func()
	// Time is how long a lease outlives a run that was killed on another machine.
	// Zero is a minute.
	Time time.Duration
}

// Lease is the right to write a mirror. Where a store has no conditional
// write, two runs that start at the same moment may both get one; then all but
// the last find out at their next Renew.
type Lease struct {
	// Context ends, with [ErrLeaseLost] for its cause, if the lease is lost.
	Context context.Context

	store  store.Store
	holder string // empty where the store has a lock of its own
	time   time.Duration
	cancel context.CancelCauseFunc
	// renewing is held for each write, and renewer ends with Context.
	renewing sync.Mutex
	renewer  sync.WaitGroup
	// replaced is the record that a full disk kept this lease from replacing, or nil.
	replaced *record
}

// TakeLease waits until no other run is writing a mirror. The caller must Release it.
func TakeLease(ctx context.Context, s store.Store, opts LeaseOptions) (*Lease, error) {
	waiting := sync.OnceFunc(func() {
		if opts.Waiting != nil {
			opts.Waiting()
		}
	})
	l := &Lease{store: s, time: cmp.Or(opts.Time, defaultLeaseTime)}
	var err error
	if locker, ok := store.FilesOf(s).(store.Locker); ok { // nobody would see a lease there
		err = locker.Lock(ctx, waiting)
	} else {
		l.holder = rand.Text()
		err = l.acquire(ctx, waiting)
	}
	if err != nil {
		return nil, err
	}
	l.Context, l.cancel = context.WithCancelCause(ctx)
	l.renewer.Go(l.renewUntilDone)
	return l, nil
}

var errHeld = errors.New("another run holds the lease")

func (l *Lease) acquire(ctx context.Context, waiting func()) error {
	var last record
	var since time.Time
	return retry.Policy{If: retry.Is(errHeld), Delay: l.time / 120}.Do(ctx, func() error {
		taken, err := l.replace(ctx, l.record(), func(c record) bool {
			if c != last {
				last, since = c, time.Now()
			}
			// The last test is for a holder whose clock runs ahead of ours.
			return c.Holder == "" || c.Holder == l.holder || time.Now().After(c.Expires) || c.abandoned() ||
				time.Since(since) > l.time
		})
		switch {
		case taken && store.IsFull(err): // the caller may be here to make room
			l.replaced = &last
			return nil
		case taken || err != nil:
			return err
		}
		waiting()
		return errHeld
	})
}

// IsHeldIn reports whether a store shows this very lease, and so is the one that it is for.
func (l *Lease) IsHeldIn(s store.Store) bool {
	var present record
	data, err := s.ReadRecord(l.Context, store.LeaseRecord, maxLeaseBytes)
	return err == nil && json.Unmarshal(data, &present) == nil && present.Holder != "" && present.Holder == l.holder
}

func (l *Lease) record() record {
	return record{Holder: l.holder, Expires: time.Now().Add(l.time).UTC(), Machine: machine(), PID: os.Getpid()}
}

// machine tells apart containers that share a host name, and gives neither away.
var machine = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return digest.FromString(host + namespace + string(boot)).Encoded()[:16]
})

func (c record) abandoned() bool {
	if c.Machine != machine() || c.PID <= 0 {
		return false
	}
	p, err := os.FindProcess(c.PID)
	if err != nil {
		return runtime.GOOS == "windows" // where finding a process opens it
	}
	defer func() { _ = p.Release() }()
	return errors.Is(p.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// replace stores next if the present record allows it.
func (l *Lease) replace(ctx context.Context, next record, allowed func(record) bool) (done bool, err error) {
	err = l.store.UpdateRecord(ctx, store.LeaseRecord, func(old []byte) ([]byte, error) {
		var present record
		_ = json.Unmarshal(old, &present) // a damaged lease is a free one
		done = allowed(present)
		if !done {
			return nil, nil
		}
		return document.Marshal(next)
	})
	return done, err
}

func (l *Lease) write(ctx context.Context, next record) error {
	if l.holder == "" {
		return nil
	}
	l.renewing.Lock()
	defer l.renewing.Unlock()
	held, err := l.replace(ctx, next, func(c record) bool {
		return c.Holder == l.holder || l.replaced != nil && c == *l.replaced
	})
	switch {
	case held && store.IsFull(err):
		return nil
	case held && err == nil:
		l.replaced = nil
	case err == nil:
		err = fmt.Errorf("%s: %w", l.store, ErrLeaseLost)
		l.cancel(err)
	}
	return err
}

// Renew extends the lease, or fails with [ErrLeaseLost]. That happens by itself
// too; call it before a step that only the holder may take.
func (l *Lease) Renew() error { return l.write(l.Context, l.record()) }

func (l *Lease) renewUntilDone() {
	for retry.Sleep(l.Context, l.time/4) == nil {
		_ = l.Renew() // a store that is down fails the run by itself
	}
}

// Release lets the next run in. If it cannot, the lease runs out.
func (l *Lease) Release() {
	l.cancel(nil)
	l.renewer.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.Context), 5*time.Second)
	defer cancel()
	_ = l.write(ctx, record{})
}
