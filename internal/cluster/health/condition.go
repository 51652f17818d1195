// Package health says whether objects in a cluster are ready, and why not.
package health

import (
	"fmt"
	"slices"
	"strings"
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

var bySeverity = []string{
	ReasonProgressing, ReasonUnreadable, ReasonMissing, ReasonFailed, ReasonIncomplete, ReasonNotInstalled,
}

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

// Problem is what is wrong with an object. The zero value means that it is healthy.
type Problem struct{ Reason, Message string }

// Unhealthy returns a condition that does not hold.
func Unhealthy(reason, message string) Condition {
	return Condition{Type: "Healthy", Status: "False", Reason: reason, Message: message}
}

// Summarize returns a condition that names the worst problems, or has the
// given message if there are none.
func Summarize(problems []Problem, ifHealthy string) Condition {
	problems = slices.DeleteFunc(problems, func(p Problem) bool { return p.Reason == "" })
	if len(problems) == 0 {
		return Condition{Type: "Healthy", Status: "True", Reason: ReasonHealthy, Message: ifHealthy}
	}
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return slices.Index(bySeverity, b.Reason) - slices.Index(bySeverity, a.Reason)
	})
	var messages []string
	for _, p := range problems[:min(len(problems), 3)] {
		messages = append(messages, p.Message)
	}
	if more := len(problems) - len(messages); more > 0 {
		messages = append(messages, fmt.Sprintf("and %d more", more))
	}
	return Unhealthy(problems[0].Reason, strings.Join(messages, "; "))
}
