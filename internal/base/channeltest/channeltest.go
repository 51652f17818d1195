// Package channeltest builds channels in memory for tests, from one line of
// text for each entry. No bundles stand behind them.
package channeltest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// New builds the channel "stable", whose ranges reach to Kubernetes 1.34, from
// lines such as "app@2.0.0; kube >=1.30; requires lib@>=2; yanked it leaks".
func New(t testing.TB, lines ...string) *channel.Channel {
	t.Helper()
	edits := make([]channel.Edit, len(lines))
	for i, line := range lines {
		parts := strings.Split(line, "; ")
		name, version, _ := strings.Cut(parts[0], "@")
		ref := channel.RefTo([]byte(parts[0]))
		e := &channel.Entry{Version: version, Ref: ref, YAMLDigest: ref.Digest, Fit: channel.Fit{Kubernetes: kube.Any()}}
		for _, part := range parts[1:] {
			if err := set(e, part); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
		}
		edits[i] = channel.Edit{Op: channel.OpAdd, Addon: name, Version: version, Entry: e}
	}
	empty := channel.Empty(channel.Default)
	empty.Index.NewestKubernetes = "1.34"
	c, _, err := empty.Apply(edits)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func set(e *channel.Entry, part string) (err error) {
	switch key, value, _ := strings.Cut(part, " "); key {
	case "kube":
		e.Declared = value
		e.Kubernetes, err = kube.ParseRange(value)
	case "requires":
		e.Requires = append(e.Requires, Refs(value)...)
	case "from":
		e.UpgradeFrom = value
	case "yanked":
		e.Yanked = &channel.Yank{Reason: value}
	case "rollout":
		e.Rollout = new(int)
		_, err = fmt.Sscan(value, e.Rollout)
	case "serves":
		e.Serves = append(e.Serves, value)
	case "needs":
		e.Needs = append(e.Needs, value)
	case "critical":
		e.Critical = append(e.Critical, value)
	default:
		err = errors.New("unknown key " + key)
	}
	return err
}

// Refs reads each NAME or NAME@RANGE, and checks nothing.
func Refs(refs ...string) (all []bundle.Requirement) {
	for _, ref := range refs {
		name, version, _ := strings.Cut(ref, "@")
		all = append(all, bundle.Requirement{Name: name, Version: version})
	}
	return all
}
