package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Pods often stumble while what they need is starting. These say when one counts as failed.
const (
	// crashLimit is reached some 40 s into a crash loop, and crashGrace bounds that on a slow node.
	crashLimit = 4
	crashGrace = 50 * time.Second
	// A container that ran for longer than shortRun before it ended is in no loop.
	shortRun = 2 * time.Minute
	// pullGrace leaves the kubelet time for two more attempts.
	pullGrace = 35 * time.Second
	// createGrace leaves a controller time to make a Secret that the container needs.
	createGrace = 2 * time.Minute
	// minUptime is how long a container with no readiness probe must run to count as ready.
	minUptime = 10 * time.Second
)

// podProblem is what is wrong with a pod.
type podProblem struct {
	Problem
	pod *corev1.Pod
	// crashed is the container that ended, if that is the problem.
	crashed *corev1.ContainerStatus
	// hasCause is set where the message says why, and not only what.
	hasCause bool
}

func (p podProblem) rank() int {
	switch {
	case p.Reason == "":
		return 0
	case p.Reason == ReasonFailed:
		return 4
	case p.crashed != nil:
		return 3
	case p.hasCause:
		return 2
	}
	return 1
}

func worse(a, b podProblem) podProblem {
	if b.rank() > a.rank() {
		return b
	}
	return a
}

func checkPod(pod *corev1.Pod, since, now time.Time) (worst podProblem) {
	if pod.Status.Phase == corev1.PodSucceeded {
		return worst
	}
	started := pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse:
			worst.Problem, worst.hasCause = Problem{ReasonProgressing, "it cannot be scheduled: " + c.Message}, true
		case (c.Type == corev1.PodScheduled || c.Type == corev1.PodInitialized) && c.Status == corev1.ConditionTrue:
			started = latest(started, c.LastTransitionTime.Time)
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		c := container{ContainerStatus: status, pod: pod, since: since, now: now, age: now.Sub(latest(started, since))}
		found := c.check()
		found.Message = fmt.Sprintf("container %q %s", status.Name, found.Message)
		worst = worse(worst, found)
	}
	if pod.Status.Phase == corev1.PodFailed {
		worst.Problem = Problem{ReasonFailed, cmp.Or(pod.Status.Message, worst.Message, "it has failed")}
		worst.hasCause = true
	}
	worst.pod = pod
	return worst
}

// container is a container's status at one moment.
type container struct {
	corev1.ContainerStatus
	pod        *corev1.Pod
	since, now time.Time
	// age is how long it has had to start.
	age time.Duration
}

func (c container) check() podProblem {
	waiting := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
	cannot := func(what string, grace time.Duration) podProblem {
		cause := waiting.Message
		if _, last, found := strings.Cut(cause, "ErrImagePull: "); found {
			cause = last // what comes before only names the image again
		}
		message := fmt.Sprintf("cannot %s (%s): %s", what, waiting.Reason, cause)
		return podProblem{Problem: Problem{failedIf(grace == 0 || c.age >= grace), message}, hasCause: true}
	}
	switch waiting.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return cannot("pull "+c.Image, 0)
	case "ErrImagePull", "ImagePullBackOff":
		return cannot("pull "+c.Image, pullGrace)
	case "CreateContainerConfigError", "CreateContainerError":
		return cannot("be created", createGrace)
	}
	last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	switch {
	case c.State.Terminated != nil && last.ExitCode == 0 && !c.restartsAlways():
		return podProblem{}
	case c.State.Running != nil:
		return c.checkRunning(last)
	case last != nil:
		crashes := c.RestartCount + 1
		looping := waiting.Reason == "CrashLoopBackOff" || runTime(last) < shortRun
		return c.crash(last, looping && (crashes >= crashLimit || crashes == crashLimit-1 && c.age >= crashGrace))
	}
	return podProblem{Problem: Problem{ReasonProgressing, "has not started"}}
}

func (c container) checkRunning(last *corev1.ContainerStateTerminated) podProblem {
	uptime := c.now.Sub(c.State.Running.StartedAt.Time)
	probed := c.spec().ReadinessProbe != nil
	switch {
	case last != nil && runTime(last) < shortRun && uptime < runTime(last)+minUptime && (!probed || c.RestartCount > 1):
		return c.crash(last, c.RestartCount >= crashLimit) // until it has outlasted its last run
	case !c.restartsAlways() && c.isInit():
		return podProblem{Problem: Problem{ReasonProgressing, "has not finished"}}
	case !c.Ready:
		return podProblem{Problem: Problem{ReasonProgressing, "is not ready"}}
	case !probed && uptime < minUptime && c.restartsAlways():
		return podProblem{Problem: Problem{ReasonProgressing, "has no readiness probe, and has only just started"}}
	}
	return podProblem{}
}

func (c container) crash(last *corev1.ContainerStateTerminated, looping bool) podProblem {
	looping = looping && !last.FinishedAt.Time.Before(c.since)
	cause := fmt.Sprintf("exit status %d", last.ExitCode)
	if last.Reason != "" && last.Reason != "Error" {
		cause = last.Reason + ", " + cause
	}
	message := fmt.Sprintf("ended (%s)", cause)
	if looping {
		message = fmt.Sprintf("keeps crashing (CrashLoopBackOff, %s)", cause)
	}
	return podProblem{Problem: Problem{failedIf(looping), message}, crashed: &c.ContainerStatus, hasCause: true}
}

func (c container) spec() corev1.Container {
	for _, spec := range slices.Concat(c.pod.Spec.InitContainers, c.pod.Spec.Containers) {
		if spec.Name == c.Name {
			return spec
		}
	}
	return corev1.Container{}
}

func (c container) isInit() bool {
	return slices.ContainsFunc(c.pod.Spec.InitContainers,
		func(init corev1.Container) bool { return init.Name == c.Name })
}

// restartsAlways reports whether the container is meant to run for as long as its pod does.
func (c container) restartsAlways() bool {
	isSidecar := c.spec().RestartPolicy != nil
	return c.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && (isSidecar || !c.isInit())
}

// runTime is zero for a container that could not be started, whose start time is that of the epoch.
func runTime(ended *corev1.ContainerStateTerminated) time.Duration {
	if ended.StartedAt.Unix() <= 0 {
		return 0
	}
	return ended.FinishedAt.Sub(ended.StartedAt.Time)
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func failedIf(failed bool) string {
	if failed {
		return ReasonFailed
	}
	return ReasonProgressing
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
