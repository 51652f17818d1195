package gitcmd

import (
	"io"
	"regexp"
	"strings"
	"time"
)

// networkCommands talk to the remote. Those marked true can report progress,
// which is how a slow transfer is told from a silent host.
var networkCommands = map[string]bool{"clone": true, "fetch": true, "push": true, "ls-remote": false}

// activity restarts a timer whenever git prints something.
type activity struct {
	io.Writer
	timer   *time.Timer
	timeout time.Duration
}

func (a activity) Write(p []byte) (int, error) {
	a.timer.Reset(a.timeout)
	return a.Writer.Write(p)
}

var progressLine = regexp.MustCompile(`^(remote: )?([A-Z][a-z ]+: +\d|Total \d|Delta compression|Cloning into)`)

// withoutProgress leaves what git said about a failure.
func withoutProgress(stderr string) string {
	var kept []string
	for line := range strings.FieldsFuncSeq(stderr, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if !progressLine.MatchString(line) {
			kept = append(kept, line)
		}
	}
	return strings.TrimSpace(strings.Join(kept, "\n"))
}
