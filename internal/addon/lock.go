package addon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

const lockKind = "Lock"

// Lock pins add-ons to exact bundles, which any catalog that holds them can give.
type Lock struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Channel and Kubernetes record the query that was answered.
	Channel    string `json:"channel"`
	Kubernetes string `json:"kubernetes"`
	// Channels gives, by add-on, the channel of those that came from another one.
	Channels map[string]string `json:"channels,omitempty"`
	// Sources gives, by add-on, the direct reference of those that came from no channel.
	Sources map[string]string `json:"sources,omitempty"`
	// Customised says that it was made from a list that changes its add-ons, which the lock does not record.
	Customised bool `json:"customised,omitempty"`
	// Addons is in install order.
	Addons []channel.Pick `json:"addons"`
}

// ChannelOf returns the channel from which an add-on was picked.
func (l *Lock) ChannelOf(addon string) string { return cmp.Or(l.Channels[addon], l.Channel) }

// LockOf returns a lock on what a list, which may be nil, came to on a Kubernetes version.
func LockOf(list *List, s *Selection, kubernetes kube.Version) Lock {
	lock := Lock{Channel: s.Channel, Kubernetes: kubernetes.String(), Customised: list != nil && list.customises()}
	lock.Channels, lock.Sources = map[string]string{}, map[string]string{}
	for _, a := range s.Addons {
		lock.Addons = append(lock.Addons, a.Pick())
		if a.Source != "" {
			lock.Sources[a.Name] = a.Source
		} else if a.Channel != s.Channel {
			lock.Channels[a.Name] = a.Channel
		}
	}
	return lock
}

// Pick returns an add-on's pin, or nil.
func (l *Lock) Pick(addon string) *channel.Pick {
	if i := slices.IndexFunc(l.Addons, func(p channel.Pick) bool { return p.Name == addon }); i >= 0 {
		return &l.Addons[i]
	}
	return nil
}

// Write stores the lock at path.
func (l Lock) Write(path string) error {
	l.APIVersion, l.Kind, l.Addons = document.APIVersion, lockKind, append([]channel.Pick{}, l.Addons...)
	data, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), 0o644)
}

// ReadLock loads a lock.
func ReadLock(path string) (*Lock, error) {
	data, err := document.ReadLimited(path, lockKind)
	if err != nil {
		return nil, err
	}
	var lock Lock
	file, err := document.ReadCarried(path, data, lockKind, &lock)
	if err != nil {
		return nil, err
	}
	if lock.Addons == nil { // rendering nothing would have a pruning apply remove everything
		return nil, fmt.Errorf(`%s: it has no "addons" list: resolve it again`, path)
	}
	seen := map[string]bool{}
	for i, p := range lock.Addons {
		if seen[p.Name] {
			return nil, file.ErrorAt(p.Name, fmt.Errorf("%s is locked twice: resolve it again", p.Name))
		}
		seen[p.Name] = true
		entry := channel.Entry{Version: p.Version, Ref: p.Ref, YAMLDigest: p.YAMLDigest}
		if err := errors.Join(bundle.CheckName(p.Name), entry.Check()); err != nil {
			return nil, file.ErrorAt(p.Name, fmt.Errorf("addons[%d]: %w", i, err))
		}
	}
	return &lock, nil
}
