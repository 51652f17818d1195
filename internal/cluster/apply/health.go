package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/internal/addon/addonlist"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/parallel"
)

// The reasons of the Healthy condition, from the best to the worst.
const (
	ReasonHealthy      = "Healthy"
	ReasonProgressing  = "Progressing"
	ReasonUnreadable   = "Unreadable"
	ReasonMissing      = "Missing"
	ReasonFailed       = "Failed"
	ReasonIncomplete   = "Incomplete"
	ReasonNotInstalled = "NotInstalled"
)

var reasons = []string{ReasonProgressing, ReasonUnreadable, ReasonMissing, ReasonFailed, ReasonIncomplete, ReasonNotInstalled}

// Condition is an add-on's Healthy condition.
type Condition struct {
	// Type is always Healthy.
	Type string `json:"type"`
	// Status is True or False.
	Status string `json:"status"`
	// Reason is Healthy, Progressing, Unreadable, Missing, Failed, Incomplete or NotInstalled.
	Reason string `json:"reason"`
	// Message names the objects at fault.
	Message string `json:"message"`
}

// Healthy reports whether the condition holds.
func (c Condition) Healthy() bool { return c.Status == "True" }

// Status is the state of a cluster's add-ons.
type Status struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Healthy says whether every add-on is.
	Healthy bool          `json:"healthy"`
	Addons  []AddonStatus `json:"addons"`
}

// AddonStatus is the state of one add-on.
type AddonStatus struct {
	addonlist.Record
	// Operator marks an add-on that the operator manages.
	Operator bool `json:"operator,omitempty"`
	// Objects counts its objects.
	Objects int `json:"objects"`
	// Conditions holds the Healthy condition.
	Conditions []Condition `json:"conditions"`
}

// Status reports on the named add-ons. It waits up to timeout for them all to
// be healthy, or for one to fail.
func (c *Cluster) Status(ctx context.Context, names []string, timeout time.Duration, progress func(string)) (*Status, error) {
	found, err := c.await(ctx, names, timeout, progress)
	if err != nil {
		return nil, err
	}
	s := &Status{APIVersion: document.APIVersion, Kind: "Status", Healthy: true, Addons: []AddonStatus{}}
	for _, name := range names {
		health := found[name]
		inv, err := c.Inventory(ctx, name)
		if err != nil {
			return nil, err
		}
		addon := AddonStatus{Record: addonlist.Record{Name: name}, Conditions: []Condition{health}}
		if inv != nil {
			addon.Record, addon.Operator, addon.Objects = inv.Record, inv.Owner != nil, len(inv.Current())
		}
		s.Healthy, s.Addons = s.Healthy && health.Healthy(), append(s.Addons, addon)
	}
	return s, nil
}

// Current returns the entries that the add-on has not dropped.
func (inv *Inventory) Current() []Entry {
	return slices.DeleteFunc(slices.Clone(inv.Objects), func(e Entry) bool { return e.Dropped })
}

// await polls the add-ons' health until each has been good, one has failed, or the time is up.
func (c *Cluster) await(ctx context.Context, names []string, timeout time.Duration, progress func(string)) (found map[string]Condition, err error) {
	found = map[string]Condition{}
	var told string
	_, ended := poll(ctx, timeout, func() (waiting string, _ error) {
		failed := false
		for _, name := range names {
			if found[name].Healthy() {
				continue
			}
			// An add-on, such as a network, may well interrupt the way to the server.
			if found[name], err = c.health(ctx, name, nil); passing(err) {
				waiting = name + ": " + err.Error()
				break
			} else if err != nil {
				return "", err
			}
			if health := found[name]; !health.Healthy() {
				failed, waiting = failed || health.Reason == ReasonFailed, cmp.Or(waiting, name+": "+health.Message)
			}
		}
		if failed && err == nil {
			return "", nil
		}
		if timeout > 0 && progress != nil && waiting != "" && waiting != told {
			told = waiting
			progress("waiting for " + told)
		}
		return waiting, nil
	})
	return found, cmp.Or(ended, err)
}

// passing reports whether an error may go away by itself.
func passing(err error) bool {
	return errors.As(err, new(*net.OpError)) || errors.Is(err, io.EOF) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsInternalError(err) || apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err)
}

// fault is what is wrong with an object. The zero value is nothing.
type fault struct{ reason, message string }

// health reads an add-on's objects. A set, which has none, is as healthy as its
// members; within names the sets that are being looked into.
func (c *Cluster) health(ctx context.Context, name string, within []string) (Condition, error) {
	inv, err := c.Inventory(ctx, name)
	switch {
	case err != nil:
		return Condition{}, err
	case inv == nil:
		return summarise([]fault{{ReasonNotInstalled, "it is not installed"}}, ""), nil
	case inv.Applying != "":
		return summarise([]fault{{ReasonIncomplete, "the apply of " + inv.Applying + " has not finished"}}, ""), nil
	}
	if entries := inv.Current(); len(entries) > 0 {
		faults, err := c.checkAll(ctx, entries)
		return summarise(faults, "all objects are ready"), err
	}
	var faults []fault
	for _, need := range inv.Requires {
		if slices.Contains(within, need.Name) {
			continue
		}
		member, err := c.health(ctx, need.Name, append(within, name))
		if err != nil {
			return Condition{}, err
		}
		if !member.Healthy() {
			faults = append(faults, fault{member.Reason, need.Name + ": " + member.Message})
		}
	}
	return summarise(faults, "all members are healthy"), nil
}

func summarise(faults []fault, good string) Condition {
	if len(faults) == 0 {
		return Condition{"Healthy", "True", ReasonHealthy, good}
	}
	slices.SortStableFunc(faults, func(a, b fault) int { return slices.Index(reasons, b.reason) - slices.Index(reasons, a.reason) })
	var messages []string
	for _, f := range faults[:min(len(faults), 3)] {
		messages = append(messages, f.message)
	}
	if more := len(faults) - len(messages); more > 0 {
		messages = append(messages, fmt.Sprintf("and %d more", more))
	}
	return Condition{"Healthy", "False", faults[0].reason, strings.Join(messages, "; ")}
}

// checkAll returns the faults of these objects, in the order of their messages.
func (c *Cluster) checkAll(ctx context.Context, entries []Entry) (faults []fault, err error) {
	var mu sync.Mutex
	err = parallel.Each(ctx, entries, inFlight, func(ctx context.Context, e Entry) error {
		found, err := c.check(ctx, e)
		if err != nil {
			found = fault{ReasonUnreadable, err.Error()}
		}
		mu.Lock()
		defer mu.Unlock()
		if found.reason != "" {
			faults = append(faults, found)
		}
		return nil
	})
	slices.SortFunc(faults, func(a, b fault) int { return strings.Compare(a.message, b.message) })
	return faults, err
}

func (c *Cluster) check(ctx context.Context, e Entry) (fault, error) {
	live, err := c.get(ctx, e.Ref)
	switch {
	case err != nil:
		return fault{}, err
	case e.Ran != "" && (live == nil || live.GetDeletionTimestamp() != nil):
		return fault{}, nil // a Job that cleaned itself up
	case live == nil:
		return fault{ReasonMissing, e.String() + " is missing"}, nil
	}
	return objectHealth(live), nil
}

// objectHealth is kstatus's verdict, made stricter for the two kinds that it
// passes too soon: a Job that has only started, and an APIService with no backend.
func objectHealth(live *unstructured.Unstructured) fault {
	ref := refOf(live)
	at := func(reason, message string) fault { return fault{reason, fmt.Sprintf("%s: %.300s", ref, message)} }
	result, err := status.Compute(live)
	switch {
	case err != nil:
		return at(ReasonUnreadable, err.Error())
	case result.Status == status.FailedStatus:
		return at(ReasonFailed, result.Message)
	case result.Status != status.CurrentStatus:
		return at(ReasonProgressing, cmp.Or(result.Message, result.Status.String()))
	case ref.isJob():
		if done, _ := condition(live, "Complete"); !done {
			return at(ReasonProgressing, "not complete")
		}
	case ref.isAPIService():
		if available, message := condition(live, "Available"); !available {
			return at(ReasonProgressing, cmp.Or(message, "not available"))
		}
	}
	return fault{}
}

func condition(live *unstructured.Unstructured, kind string) (holds bool, message string) {
	if parsed, err := status.GetObjectWithConditions(live.Object); err == nil {
		for _, c := range parsed.Status.Conditions {
			if c.Type == kind {
				return c.Status == "True", c.Message
			}
		}
	}
	return false, ""
}
