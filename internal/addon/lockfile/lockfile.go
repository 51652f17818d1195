// Package lockfile stores a resolution so that it can be rendered again later,
// from any catalog that holds its digests. Fetching them is left to callers.
package lockfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

const kind = "Lock"

// Lock pins add-ons to exact bundles.
type Lock struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Channel and Kubernetes record the query that was answered.
	Channel    string `json:"channel"`
	Kubernetes string `json:"kubernetes"`
	// Channels gives, by add-on, the channel of those that came from another one.
	Channels map[string]string `json:"channels,omitempty"`
	// Addons is in install order.
	Addons []channel.Pick `json:"addons"`
}

// ChannelOf returns the channel from which an add-on was picked.
func (l *Lock) ChannelOf(addon string) string { return cmp.Or(l.Channels[addon], l.Channel) }

// Write stores a resolution's picks at path.
func Write(path string, r *channel.Resolution) error {
	return Lock{Channel: r.Channel, Kubernetes: r.Kubernetes, Addons: r.Addons}.Write(path)
}

// Write stores the lock at path.
func (l Lock) Write(path string) error {
	l.APIVersion, l.Kind, l.Addons = document.APIVersion, kind, append([]channel.Pick{}, l.Addons...)
	data, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), 0o644)
}

// Read loads a lock.
func Read(path string) (*Lock, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var lock Lock
	file, err := document.ReadCarried(path, data, kind, &lock)
	if err != nil {
		return nil, err
	}
	if lock.Addons == nil { // rendering nothing would have a pruning apply remove everything
		return nil, fmt.Errorf(`%s: it has no "addons" list: write it again with "bundlectl resolve --lock"`, path)
	}
	for i, p := range lock.Addons {
		entry := channel.Entry{Version: p.Version, Ref: p.Ref, YAMLDigest: p.YAMLDigest}
		if err := errors.Join(bundle.CheckName(p.Name), entry.Check()); err != nil {
			return nil, file.ErrorAt(p.Name, fmt.Errorf("addons[%d]: %w", i, err))
		}
	}
	return &lock, nil
}
