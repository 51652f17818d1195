package manifest

import (
	"slices"
	"strconv"
	"strings"
)

const hookAnnotation = "helm.sh/hook"

// Hook is what Helm's annotations say about when an object is applied.
type Hook struct {
	// Events holds names such as pre-install and post-upgrade.
	Events []string `json:"events"`
	Weight int      `json:"weight,omitempty"`
	// DeletePolicies holds before-hook-creation, which is the default, hook-succeeded and hook-failed.
	DeletePolicies []string `json:"deletePolicies"`
}

// Hook reads the object's annotations as Helm does. It reports false for an ordinary object.
func (o Object) Hook() (Hook, bool) {
	words := func(annotation string) []string {
		value := strings.ToLower(text(o.Content, "metadata", "annotations", annotation))
		return strings.Fields(strings.ReplaceAll(value, ",", " "))
	}
	h := Hook{Events: words(hookAnnotation), DeletePolicies: words("helm.sh/hook-delete-policy")}
	if len(h.Events) == 0 {
		return Hook{}, false
	}
	if len(h.DeletePolicies) == 0 {
		h.DeletePolicies = []string{"before-hook-creation"}
	}
	// To Helm, a weight that is no number is 0.
	h.Weight, _ = strconv.Atoi(text(o.Content, "metadata", "annotations", "helm.sh/hook-weight"))
	return h, true
}

// RunsOn reports whether the hook has one of the events.
func (h Hook) RunsOn(events ...string) bool {
	return slices.ContainsFunc(events, func(event string) bool { return slices.Contains(h.Events, event) })
}

// WithHashedName returns the object under a name that ends in a hash of its
// content, so that a changed Job runs again and an unchanged one does not.
func (o Object) WithHashedName() Object {
	if name := o.Name(); name != "" {
		o = o.Without("/metadata/name").With("/metadata/generateName", name+"-")
	}
	return withName(o)
}
