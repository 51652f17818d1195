package health

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(seconds int) metav1.Time {
	return metav1.NewTime(now.Add(-time.Duration(seconds) * time.Second))
}

func ended(from, to int) corev1.ContainerState {
	return corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: ago(from), FinishedAt: ago(to)},
	}
}

func waiting(reason string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
}

func running(seconds int) corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(seconds)}}
}

func TestWhenAPodHasFailed(t *testing.T) {
	backOff := waiting("CrashLoopBackOff")
	for name, c := range map[string]struct {
		age, changed int
		restarts     int32
		state, last  corev1.ContainerState
		want         string
	}{
		"it stumbles at its start": {age: 15, restarts: 2, state: backOff, last: ended(3, 2),
			want: ReasonProgressing},
		"it crashes a fourth time": {age: 40, restarts: 3, state: ended(2, 1), want: ReasonFailed},
		"it loops on a slow node":  {age: 55, restarts: 2, state: backOff, last: ended(9, 8), want: ReasonFailed},
		"it crashed before the last fix": {age: 900, changed: 5, restarts: 7, state: backOff, last: ended(61, 60),
			want: ReasonProgressing},
		"it crashed after the last fix": {age: 900, changed: 70, restarts: 7, state: backOff, last: ended(61, 60),
			want: ReasonFailed},
		"it ends once in a long while": {age: 90000, restarts: 9, state: ended(8000, 1), want: ReasonProgressing},
		"it is up between two crashes": {age: 200, restarts: 4, state: running(15), last: ended(90, 70),
			want: ReasonFailed},
		"it has outlasted its last run": {age: 200, restarts: 4, state: running(35), last: ended(110, 90)},
		"it has no probe and is new":    {age: 4, state: running(3), want: ReasonProgressing},
		"it has no probe and stays up":  {age: 12, state: running(11)},
		"its first pull fails":          {age: 3, state: waiting("ErrImagePull"), want: ReasonProgressing},
		"its pulls go on failing":       {age: 40, state: waiting("ImagePullBackOff"), want: ReasonFailed},
		"its image has no valid name":   {age: 1, state: waiting("InvalidImageName"), want: ReasonFailed},
		"its Secret is yet to be made": {age: 60, state: waiting("CreateContainerConfigError"),
			want: ReasonProgressing},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: ago(c.age)},
			Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways,
				Containers: []corev1.Container{{Name: "app"}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
				Name: "app", RestartCount: c.restarts, State: c.state, LastTerminationState: c.last,
				Ready: c.state.Running != nil,
			}}},
		}
		var since time.Time
		if c.changed > 0 {
			since = ago(c.changed).Time
		}
		if got := checkPod(pod, since, now); got.Reason != c.want {
			t.Errorf("%s: got %+v, want %q", name, got.Problem, c.want)
		}
	}
}

func TestAnEarlierRolloutsDeadlineIsNotHeldAgainstTheNext(t *testing.T) {
	var w workload
	err := json.Unmarshal([]byte(`{"spec": {"progressDeadlineSeconds": 600},
		"status": {"conditions": [{"type": "Progressing",
		"status": "False", "reason": "ProgressDeadlineExceeded", "lastUpdateTime": "2025-12-31T23:00:00Z"}]}}`), &w)
	if err != nil {
		t.Fatal(err)
	}
	for changed, want := range map[int]string{5: ReasonProgressing, 700: ReasonFailed, 4000: ReasonFailed} {
		if got := w.correct(Problem{Reason: ReasonFailed}, ago(changed).Time, now); got.Reason != want {
			t.Errorf("%d s after a change: got %+v, want %s", changed, got, want)
		}
	}
}

func TestTheLastMessageIsOneSafeLine(t *testing.T) {
	for log, want := range map[string]string{
		"starting\r\nno \x1b[2Jdatabase\r\n\n":                 "no [2Jdatabase",
		"ok\npanic: nil map\n\ngoroutine 1:\n\tmain.go:3 +0x1": "panic: nil map",
		strings.Repeat("é", 500):                               strings.Repeat("é", 300),
	} {
		if got := lastLine(log); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
