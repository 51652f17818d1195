package bundle

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/pkg/manifest"
)

// Inputs are the facts that a plan's outcome depends on. The zero value gives manifest.yaml.
type Inputs struct {
	// Values holds the parameters that were given.
	Values map[string]string
	// AllowMissing spells a required parameter that has no value as ${name}, where it would be an error.
	AllowMissing bool
	// Serves reports whether the cluster serves GROUP/VERSION, or GROUP/VERSION/KIND. Nil serves none.
	Serves func(api string) bool
	// Installer is set by a caller that runs hooks and generates secrets. Others
	// get objects that are safe to apply again and again.
	Installer bool
	// Upgrade tells an installer's plan that the add-on is installed already.
	Upgrade bool
}

// Rendered is a bundle's content for one cluster.
type Rendered struct {
	// Objects are in apply order. For an installer, they hold no hooks.
	Objects []manifest.Object
	// Hooks are for an installer, under their own names. One may have the ID of an object or of another hook.
	Hooks []manifest.Object
	// Secrets have to be generated. Their Secret objects, if Objects has them, lack the generated keys.
	Secrets []Secret
	// InstallOnly lists the fields that an installer gets on an install alone, and is to leave as they are afterwards.
	InstallOnly []manifest.Field
}

// Render returns the bundle's content for one cluster. The caller may change what it gets.
func (b *Bundle) Render(in Inputs) (*Rendered, error) {
	objects, err := b.Objects()
	if err != nil {
		return nil, err
	}
	return b.Config.Plan.Apply(objects, in)
}

// AllObjects returns the objects and hooks in each form that they can take, so
// that one ID may come several times. It is for what must hold on every
// cluster: images, ranges and rights.
func (b *Bundle) AllObjects() ([]manifest.Object, error) {
	objects, err := b.Objects()
	if err != nil {
		return nil, err
	}
	return b.Config.Plan.AllObjects(objects)
}

// Apply carries out the plan on the objects of manifest.yaml. It leaves them as
// they are, but its result shares their values.
func (p *Plan) Apply(objects []manifest.Object, in Inputs) (*Rendered, error) {
	values, err := p.values(in)
	if err != nil {
		return nil, err
	}
	r := &Rendered{Objects: objects}
	if p != nil {
		holds := func(c Condition) bool { return c.holds(in, values) }
		if r, err = p.render(objects, in.Installer, values, holds); err != nil {
			return nil, err
		}
	}
	if in.Installer {
		all := r.Objects
		r.Objects = nil
		for _, o := range all {
			if _, isHook := o.Hook(); isHook {
				r.Hooks = append(r.Hooks, o)
			} else {
				r.Objects = append(r.Objects, o)
			}
		}
	}
	if p != nil {
		if r.Objects, err = manifest.Canonical(r.Objects); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (c Condition) holds(in Inputs, values map[string]any) bool {
	if c.Parameter != "" {
		value, set := values[c.Parameter]
		if c.Equals == nil {
			return set && value != ""
		}
		return set && *c.Equals == fmt.Sprint(value)
	}
	if c.Upgrade {
		return in.Installer && in.Upgrade
	}
	return in.Serves != nil && slices.ContainsFunc(c.AnyAPI, in.Serves)
}

// Expand makes the plan's edits, and the changes whose conditions hold. It fills in no placeholder.
func (p *Plan) Expand(objects []manifest.Object, holds func(Condition) bool) ([]manifest.Object, []Secret, error) {
	objects, err := manifest.ApplyEdits(objects, p.Edits)
	if err != nil {
		return nil, nil, err
	}
	secrets := slices.Clone(p.Secrets)
	for _, change := range p.Changes {
		if slices.ContainsFunc(change.When, func(c Condition) bool { return !holds(c) }) {
			continue
		}
		if objects, err = manifest.ApplyEdits(objects, change.Edits); err != nil {
			return nil, nil, err
		}
		for _, s := range change.Secrets {
			if i := slices.IndexFunc(secrets, s.sameName); i >= 0 {
				secrets[i] = s
			} else {
				secrets = append(secrets, s)
			}
		}
	}
	secrets = slices.DeleteFunc(secrets, func(s Secret) bool { return len(s.Keys()) == 0 })
	return objects, secrets, nil
}

func (p *Plan) render(
	objects []manifest.Object, installer bool, values map[string]any, holds func(Condition) bool,
) (*Rendered, error) {
	objects, secrets, err := p.Expand(objects, holds)
	if err != nil {
		return nil, err
	}
	fill := filler{values: values, final: true}
	fill.checksum = checksum(objects, fill)
	r := &Rendered{Secrets: mapped(secrets, fill.secret), InstallOnly: mapped(p.InstallOnly, fill.field)}
	for _, o := range objects {
		ref := o.Ref()
		hook := slices.IndexFunc(p.Hooks, func(h PlannedHook) bool { return h.Object == ref })
		if !installer && hook >= 0 && p.Hooks[hook].LeftOut {
			continue
		}
		for _, field := range p.InstallOnly {
			if !installer && field.Object == ref {
				o = o.Without(field.Path)
			}
		}
		o.Content, _ = fill.fields(o.Content)
		if !installer && hook >= 0 {
			o = o.WithHashedName()
		}
		r.Objects = append(r.Objects, o)
	}
	return r, nil
}

// checksum hashes the configuration, in whatever order its objects come.
func checksum(objects []manifest.Object, fill filler) string {
	var sums []string
	for _, o := range objects {
		if o.Group() == "" && (o.Kind() == "ConfigMap" || o.Kind() == "Secret") && o.Ref().Hook == "" {
			content, _ := fill.value([]any{o.Name(), o.Get("data"), o.Get("stringData"), o.Get("binaryData")})
			data, _ := json.Marshal(content) // it holds only JSON's types
			sums = append(sums, fmt.Sprintf("%x", sha256.Sum256(data)))
		}
	}
	slices.Sort(sums)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, sums)))
}

// AllObjects is [Bundle.AllObjects], for objects that are parsed already.
func (p *Plan) AllObjects(objects []manifest.Object) ([]manifest.Object, error) {
	if p == nil {
		return objects, nil
	}
	values, err := p.values(Inputs{AllowMissing: true})
	if err != nil {
		return nil, err
	}
	var all []manifest.Object
	forms := map[manifest.Ref][]manifest.Object{}
	for _, change := range append([]Change{{}}, p.Changes...) {
		holds := func(c Condition) bool { return slices.ContainsFunc(change.When, c.Follows) }
		r, err := p.render(objects, true, values, holds)
		if err != nil {
			return nil, err
		}
		for _, o := range r.Objects {
			if !slices.ContainsFunc(forms[o.Ref()], o.Equal) {
				forms[o.Ref()] = append(forms[o.Ref()], o)
				all = append(all, o)
			}
		}
	}
	return all, nil
}

// Follows reports whether c holds wherever other does.
func (c Condition) Follows(other Condition) bool {
	if c.Parameter != "" {
		sameValue := c.Equals == nil || (other.Equals != nil && *c.Equals == *other.Equals)
		return c.Parameter == other.Parameter && sameValue
	}
	return c.Upgrade && other.Upgrade || slices.ContainsFunc(c.AnyAPI, ServesAPIs(other.AnyAPI))
}

// ServesAPIs returns an [Inputs.Serves] for a list of GROUP/VERSION and
// GROUP/VERSION/KIND, such as a Config's Serves. A kind brings its version along.
func ServesAPIs(served []string) func(api string) bool {
	return func(api string) bool {
		return slices.ContainsFunc(served, func(s string) bool { return s == api || strings.HasPrefix(s, api+"/") })
	}
}
