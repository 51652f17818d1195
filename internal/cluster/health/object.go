package health

import (
	"cmp"
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/pkg/manifest"
)

// Of returns kstatus's verdict on an object, made stricter where that passes too
// soon: a Job that has only started, a Pod that failed, and an APIService with no backend.
// [Checker.Check] also looks at what the object depends on.
func Of(live *unstructured.Unstructured) Problem {
	return statusOf(live).about(live)
}

func statusOf(live *unstructured.Unstructured) Problem {
	result, err := status.Compute(live)
	switch {
	case err != nil:
		return Problem{ReasonUnreadable, err.Error()}
	case result.Status == status.FailedStatus:
		return Problem{ReasonFailed, result.Message}
	case result.Status != status.CurrentStatus:
		return Problem{ReasonProgressing, cmp.Or(result.Message, result.Status.String())}
	}
	switch kindOf(live) {
	case "Pod":
		if phase, _, _ := unstructured.NestedString(live.Object, "status", "phase"); phase == "Failed" {
			return Problem{ReasonFailed, "it has failed"}
		}
	case "Job.batch":
		if done, _ := condition(live, "Complete"); !done {
			return Problem{ReasonProgressing, "not complete"}
		}
	case "APIService.apiregistration.k8s.io":
		if available, message := condition(live, "Available"); !available {
			return Problem{ReasonProgressing, cmp.Or(message, "not available")}
		}
	}
	return Problem{}
}

// about names the object in the message.
func (p Problem) about(live *unstructured.Unstructured) Problem {
	if p.Reason != "" {
		p.Message = fmt.Sprintf("%s: %.700s", manifest.Object{Content: live.Object}.ID(), p.Message)
	}
	return p
}

func kindOf(live *unstructured.Unstructured) string {
	return live.GroupVersionKind().GroupKind().String()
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
