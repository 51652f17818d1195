package channelsync

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// Spec says what a channel should offer, and how it gets there.
type Spec struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Name is the channel that is written.
	Name string `json:"name"`
	// From is the channel that versions are taken from. Without one, only the
	// versions that others add are rolled out.
	From string `json:"from,omitempty" empty:"error"`
	// Soak is how long a version must have been at 100% in From, such as 3d.
	Soak    string  `json:"soak,omitempty" empty:"error"`
	Rollout Rollout `json:"rollout,omitzero" empty:"null"`
	// Addons are the add-ons that are looked after, together with what they require.
	Addons []Addon `json:"addons"`

	soak time.Duration
}

// Rollout says how a version reaches all clusters.
type Rollout struct {
	// Steps are rising percentages of clusters that end in 100. The default is [100].
	Steps []int `json:"steps,omitempty" empty:"error"`
	// Wait is the least time at each step, such as 2h.
	Wait string `json:"wait,omitempty" empty:"error"`
	// MaxFailed is the number of clusters on which a version may fail.
	MaxFailed int `json:"maxFailed,omitempty"`
	// OnFailure is halt, which is the default, or yank.
	OnFailure Action `json:"onFailure,omitempty" empty:"error"`

	wait time.Duration
}

// Addon is one add-on of a [Spec].
type Addon struct {
	Name string `json:"name"`
	// Version is the range of versions to take. Versions above it are yanked.
	Version string `json:"version,omitempty" empty:"error"`
	// Yank lists the versions to withdraw.
	Yank []Yank `json:"yank,omitempty"`

	allowed bundle.Constraint
}

// Yank withdraws a version with all of its builds, or a range.
type Yank struct {
	Version string `json:"version"`
	// Reason is shown to everyone who runs the version.
	Reason string `json:"reason"`
}

// Load reads a ChannelSpec file.
func Load(path string) (*Spec, error) {
	s := &Spec{}
	source, err := document.ReadFile(path, "ChannelSpec", s)
	if err != nil {
		return nil, err
	}
	for _, check := range []func(*document.Source) error{s.checkChannels, s.Rollout.check, s.checkAddons} {
		if err := check(source); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Spec) checkChannels(source *document.Source) (err error) {
	if s.Name == "" {
		return source.Errorf("name", "no name: say which channel this is, as in \"name: stable\"")
	}
	if err := channel.CheckName(s.Name); err != nil {
		return source.Errorf("name", "%v", err)
	}
	if err := channel.CheckName(s.From); err != nil && s.From != "" {
		return source.Errorf("from", "%v", err)
	}
	switch {
	case s.From == s.Name:
		return source.Errorf("from", "a channel cannot take versions from itself")
	case s.From == "" && s.Soak != "":
		return source.Errorf("soak", "versions soak in another channel: name it as \"from\"")
	}
	s.soak, err = duration(source, "soak", s.Soak)
	return err
}

func duration(source *document.Source, field, text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := trust.ParseDuration(text)
	if err != nil {
		return 0, source.Errorf(field, "%v", err)
	}
	return d, nil
}

func (r *Rollout) check(source *document.Source) (err error) {
	if r.Steps == nil {
		r.Steps = []int{100}
	}
	r.OnFailure = cmp.Or(r.OnFailure, ActionHalt)
	for i, step := range r.Steps {
		if step < 1 || step > 100 || i > 0 && step <= r.Steps[i-1] {
			return source.Errorf(fmt.Sprintf("rollout.steps[%d]", i), "each step must be above the last, from 1 to 100")
		}
	}
	switch {
	case !slices.Contains(r.Steps, 100):
		return source.Errorf("rollout.steps", "the last step must be 100, as in [5, 25, 100]")
	case r.MaxFailed < 0:
		return source.Errorf("rollout.maxFailed", "a number of clusters cannot be negative")
	case r.OnFailure != ActionHalt && r.OnFailure != ActionYank:
		return source.Errorf("rollout.onFailure", "want halt or yank, not %q", r.OnFailure)
	}
	r.wait, err = duration(source, "rollout.wait", r.Wait)
	return err
}

func (s *Spec) checkAddons(source *document.Source) error {
	if len(s.Addons) == 0 {
		return source.Errorf("addons", "no add-ons: list those that the channel should offer")
	}
	seen := map[string]bool{}
	for i := range s.Addons {
		a, field := &s.Addons[i], fmt.Sprintf("addons[%d]", i)
		if err := a.check(source, field); err != nil {
			return err
		}
		if seen[a.Name] {
			return source.Errorf(field+".name", "%s is listed twice", a.Name)
		}
		seen[a.Name] = true
	}
	return nil
}

func (a *Addon) check(source *document.Source, field string) (err error) {
	if err := bundle.CheckName(a.Name); err != nil {
		return source.Errorf(field+".name", "%v", err)
	}
	if a.allowed, err = bundle.ParseConstraint(a.Version); err != nil {
		return source.Errorf(field+".version", "%v", err)
	}
	for i := range a.Yank {
		y, field := &a.Yank[i], fmt.Sprintf("%s.yank[%d]", field, i)
		if strings.TrimSpace(y.Version) == "" {
			return source.Errorf(field, "no version: say which to yank")
		}
		if _, err := bundle.ParseConstraint(y.Version); err != nil {
			return source.Errorf(field+".version", "%v", err)
		}
		y.Reason = strings.Join(strings.Fields(y.Reason), " ")
		if y.Reason == "" || len(y.Reason) > publish.MaxReasonBytes {
			return source.Errorf(field, "a yank needs a reason of at most %d bytes", publish.MaxReasonBytes)
		}
	}
	return nil
}

func (s *Spec) names() []string {
	names := make([]string, len(s.Addons))
	for i, a := range s.Addons {
		names[i] = a.Name
	}
	return names
}

// allows reports whether the file lets a version be taken. It says nothing
// against an add-on that is only required by others.
func (s *Spec) allows(addon, version string) bool {
	i := slices.IndexFunc(s.Addons, func(a Addon) bool { return a.Name == addon })
	return i < 0 || s.Addons[i].allowed.Allows(version)
}
