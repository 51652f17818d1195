package hooks

import (
	"crypto/rand"
	"slices"
	"time"
)

// Progress records how far the hooks of an operation have come.
type Progress struct {
	Operation Operation `json:"operation"`
	// Revision tells the change that the hooks are for from any other.
	Revision string `json:"revision,omitempty"`
	// Attempt marks the objects that this attempt has made.
	Attempt string `json:"attempt"`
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
func Begin(operation Operation, revision string, last *Progress) *Progress {
	p := &Progress{Operation: operation, Revision: revision, Attempt: rand.Text()[:10]}
	switch {
	case last != nil && last.Operation == Install && operation == Install:
		p.Pending, p.Succeeded = last.Pending, last.Succeeded
	case last != nil && slices.Contains(last.Pending, Install.Post()) && operation != Delete:
		p.Pending = []Event{operation.Pre(), Install.Post(), operation.Post()}
	default:
		p.Pending = []Event{operation.Pre(), operation.Post()}
	}
	return p
}

// Retry begins the first pending event again. As in Helm, all its hooks run
// again, but for an install's that have succeeded.
func (p *Progress) Retry() {
	p.Attempt, p.Failure, p.FailedAt = rand.Text()[:10], "", time.Time{}
	if p.Operation != Install {
		p.Succeeded = nil
	}
}
