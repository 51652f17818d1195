package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// explain adds the container's last message, or the pod's last warning. Neither
// changes the verdict, so one that cannot be read is left out.
func (c *Checker) explain(ctx context.Context, p podProblem, since time.Time) Problem {
	var detail string
	switch {
	case p.crashed != nil:
		detail = c.lastMessage(ctx, p.pod, p.crashed)
	case !p.hasCause && !isReady(p.pod):
		detail = c.lastWarning(ctx, p.pod, since)
	}
	return p.with(detail)
}

func (p Problem) with(detail string) Problem {
	if detail != "" {
		p.Message += ": " + detail
	}
	return p
}

func (c *Checker) lastMessage(ctx context.Context, pod *corev1.Pod, status *corev1.ContainerStatus) string {
	if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended.Message != "" {
		return lastLine(ended.Message)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // the node may be out of reach
	defer cancel()
	log, err := c.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
		Container: status.Name, Previous: status.State.Running != nil,
		TailLines: new(int64(50)), LimitBytes: new(int64(256 << 10)),
	}).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return lastLine(string(log))
}

// lastLine returns the last line of a log, or the line above a Go stack trace, fit for a terminal.
func lastLine(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	i := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	})
	if i < 0 {
		i = len(lines) - 1
	}
	words := strings.FieldsFunc(lines[i], func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.300s", strings.Join(words, " "))
}

func (c *Checker) lastWarning(ctx context.Context, about metav1.Object, since time.Time) (message string) {
	events, err := c.client.CoreV1().Events(about.GetNamespace()).List(ctx, metav1.ListOptions{
		FieldSelector: "type=Warning,involvedObject.uid=" + string(about.GetUID()),
	})
	if err != nil {
		return ""
	}
	for _, event := range events.Items {
		if at := latest(event.LastTimestamp.Time, event.EventTime.Time); !at.Before(since) {
			since, message = at, event.Message
		}
	}
	return lastLine(strings.ReplaceAll(message, "\n", " "))
}
