package bundle

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/manifest"
)

// Plan is a bundle's install plan: how its objects differ from manifest.yaml on
// one cluster or another. [Plan.Apply] carries it out. A nil Plan is valid, and
// says that nothing differs.
type Plan struct {
	Parameters []Parameter `json:"parameters,omitempty"`
	// Edits turn manifest.yaml into all that an install makes, hooks included,
	// with a placeholder at each place that a parameter reaches.
	Edits []manifest.Edit `json:"edits,omitempty"`
	// Changes follow the edits in order, each where its conditions hold.
	Changes []Change `json:"changes,omitempty"`
	// InstallOnly lists the fields that an install sets and an upgrade leaves alone.
	InstallOnly []manifest.Field `json:"installOnly,omitempty"`
	// Hooks lists the hooks that do not stand in manifest.yaml as they are.
	Hooks []PlannedHook `json:"hooks,omitempty"`
	// Secrets are generated in each cluster.
	Secrets []Secret `json:"secrets,omitempty"`
}

// Change is what differs where some conditions hold.
type Change struct {
	// When holds conditions that must all hold.
	When  []Condition     `json:"when"`
	Edits []manifest.Edit `json:"edits,omitempty"`
	// Secrets replace the generated Secrets of the same name. One that generates nothing removes it.
	Secrets []Secret `json:"secrets,omitempty"`
}

// Condition is a fact about one install. It has one of AnyAPI, Upgrade and Parameter.
type Condition struct {
	// AnyAPI holds where one of these is served: GROUP/VERSION or GROUP/VERSION/KIND.
	AnyAPI []string `json:"anyAPI,omitempty"`
	// Upgrade holds where the add-on is installed already.
	Upgrade bool `json:"upgrade,omitempty"`
	// Parameter holds where that parameter has a value that is not empty or, with Equals, that value.
	Parameter string  `json:"parameter,omitempty"`
	Equals    *string `json:"equals,omitempty"`
}

func (c Condition) String() string {
	switch {
	case c.Upgrade:
		return "it is an upgrade"
	case c.Equals != nil:
		return fmt.Sprintf("%s is %q", c.Parameter, *c.Equals)
	case c.Parameter != "":
		return c.Parameter + " is set"
	}
	return strings.Join(c.AnyAPI, " or ") + " is served"
}

// String says in a line when the change is made, and to which objects.
func (c Change) String() string {
	var when, what []string
	for _, condition := range c.When {
		when = append(when, condition.String())
	}
	for _, e := range c.Edits {
		verb := "changes "
		if e.Path == "" && e.Op == manifest.Remove {
			verb = "removes "
		} else if e.Path == "" {
			verb = "adds "
		}
		what = append(what, verb+e.Object.String())
	}
	for _, s := range c.Secrets {
		what = append(what, "generates "+s.String())
	}
	return "if " + strings.Join(when, " and ") + ": " + strings.Join(slices.Compact(what), ", ")
}

// PlannedHook is a hook that manifest.yaml lacks, or has under a hashed name.
type PlannedHook struct {
	Object manifest.Ref `json:"object"`
	// LeftOut says that only an installer has it.
	LeftOut bool `json:"leftOut,omitempty"`
	// Required says that the add-on does not work without it.
	Required bool `json:"required,omitempty"`
}

func (h PlannedHook) String() string { return fmt.Sprintf("%s hook %s", h.Object.Hook, h.Object) }

// HooksLeftOut names the hooks that a consumer of manifest.yaml does not get.
func (c Config) HooksLeftOut() []string {
	var names []string
	for _, h := range c.Plan.orEmpty().Hooks {
		if h.LeftOut {
			names = append(names, h.String())
		}
	}
	return names
}

// NeedsInstaller says why manifest.yaml does not work by itself. It is empty if it does.
func (c Config) NeedsInstaller() []string {
	var reasons []string
	for _, s := range c.Plan.AllSecrets() {
		reasons = append(reasons, s.String()+" is generated in each cluster")
	}
	for _, h := range c.Plan.orEmpty().Hooks {
		if h.Required {
			reasons = append(reasons, "the "+h.String()+" must run first")
		}
	}
	return reasons
}

// Parameters returns the parameters that the bundle declares.
func (c Config) Parameters() []Parameter { return c.Plan.orEmpty().Parameters }

// RequiredParameters names the parameters that have to be given a value.
func (c Config) RequiredParameters() []string {
	var names []string
	for _, p := range c.Parameters() {
		if p.Required() {
			names = append(names, p.Name)
		}
	}
	return names
}

// AllSecrets lists each Secret that is generated under any condition, once.
func (p *Plan) AllSecrets() []Secret {
	p = p.orEmpty()
	secrets := slices.Clone(p.Secrets)
	for _, change := range p.Changes {
		for _, s := range change.Secrets {
			if !slices.ContainsFunc(secrets, s.sameName) {
				secrets = append(secrets, s)
			}
		}
	}
	return secrets
}

// APIs lists the custom APIs that the plan's conditions ask about.
func (p *Plan) APIs() []string {
	var apis []string
	for _, change := range p.orEmpty().Changes {
		for _, c := range change.When {
			apis = append(apis, c.AnyAPI...)
		}
	}
	return sortedSet(apis)
}

// Equal reports whether two plans say the same.
func (p *Plan) Equal(o *Plan) bool {
	a, errA := document.Marshal(p.orEmpty())
	b, errB := document.Marshal(o.orEmpty())
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

func (p *Plan) orEmpty() *Plan {
	if p == nil {
		return &Plan{}
	}
	return p
}

// normalized checks a plan, and returns nil for one that says nothing.
func (p *Plan) normalized() (*Plan, error) {
	if p.Equal(nil) {
		return nil, nil
	}
	for _, parameter := range p.Parameters {
		if err := parameter.Check(); err != nil {
			return nil, err
		}
	}
	return p, nil
}
