package hooks

import (
	"crypto/rand"
	"slices"
	"time"
)

// Progress records how far the hooks of an operation have come.
type Progress struct {
	Operation Operation `json:"operation"`
	// Target tells the change that the hooks are for from any other.
	Target string `json:"target,omitempty"`
	// Attempt marks the objects that this attempt has made.
	Attempt string `json:"attempt"`
	// Started is when the attempt began, or last started a Job or Pod.
	Started time.Time `json:"started"`
	// Pending lists the events whose hooks have yet to succeed, in order.
	Pending []Event `json:"pending,omitempty"`
	// Succeeded lists the first pending event's Jobs and Pods that need not run again.
	Succeeded []string `json:"succeeded,omitempty"`
	// Failure says why the attempt failed, and FailedAt when.
	Failure  string    `json:"failure,omitempty"`
	FailedAt time.Time `json:"failedAt,omitzero"`
}

// Begin returns the progress of a new operation. What is left of an install that
// was never finished carries over from last, which may be nil, so that each
// install hook succeeds once.
func Begin(operation Operation, target string, last *Progress, now time.Time) *Progress {
	p := &Progress{Operation: operation, Target: target, Attempt: rand.Text()[:10], Started: now}
	p.Pending = []Event{operation.Pre(), operation.Post()}
	switch {
	case last == nil:
	case operation == Install && last.PreIsDue():
		p.Succeeded = last.Succeeded
	case operation == Install:
		p.Pending = p.Pending[1:]
	case slices.Contains(last.Pending, Install.Post()):
		p.Pending = slices.Insert(p.Pending, 1, Install.Post())
	}
	return p
}

// PreIsDue reports whether the next hooks come before their operation. p may be nil.
func (p *Progress) PreIsDue() bool { return p != nil && len(p.Pending) > 0 && !p.Pending[0].IsPost() }

// PostIsDue reports whether the next hooks come after an operation that leaves the add-on installed. p may be nil.
func (p *Progress) PostIsDue() bool {
	return p != nil && len(p.Pending) > 0 && p.Pending[0].IsPost() && p.Operation != Delete
}

// Retry begins the first pending event again. As in Helm, all its hooks run
// again, but for an install's that have succeeded.
func (p *Progress) Retry(now time.Time) {
	p.Attempt, p.Started, p.Failure, p.FailedAt = rand.Text()[:10], now, "", time.Time{}
	if p.Operation != Install {
		p.Succeeded = nil
	}
}
