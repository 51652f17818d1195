package health

import (
	"cmp"
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bundlectl.dev/pkg/manifest"
)

// Of returns kstatus's verdict on an object, made stricter for the two kinds
// that it passes too soon: a Job that has only started, and an APIService with no backend.
func Of(live *unstructured.Unstructured) Problem {
	id := manifest.Object{Content: live.Object}.ID()
	problem := func(reason, message string) Problem { return Problem{reason, fmt.Sprintf("%s: %.300s", id, message)} }
	result, err := status.Compute(live)
	switch {
	case err != nil:
		return problem(ReasonUnreadable, err.Error())
	case result.Status == status.FailedStatus:
		return problem(ReasonFailed, result.Message)
	case result.Status != status.CurrentStatus:
		return problem(ReasonProgressing, cmp.Or(result.Message, result.Status.String()))
	case id.Group == "batch" && id.Kind == "Job":
		if done, _ := condition(live, "Complete"); !done {
			return problem(ReasonProgressing, "not complete")
		}
	case id.Group == "apiregistration.k8s.io" && id.Kind == "APIService":
		if available, message := condition(live, "Available"); !available {
			return problem(ReasonProgressing, cmp.Or(message, "not available"))
		}
	}
	return Problem{}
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
