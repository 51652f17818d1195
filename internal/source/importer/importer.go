// Package importer reads other tools' catalogs as bundles: declarative-pattern
// channels, kops Addons files and cluster-bundle components. What cannot be
// taken is skipped with its cause. Writing is left to the publish package.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

// Options say how a source is read, and where its bundles go.
type Options struct {
	// Channels take the place of the source's own channels or, where its format has none, of "stable".
	Channels []string
	// Version is for kops entries that have none.
	Version string
	// Source holds the settings for reading files and URLs.
	Source pack.Options
}

// The causes for which something is skipped.
const (
	CauseTemplate = "template"
	CauseAbsent   = "absent"
	CauseInvalid  = "invalid"
)

// Skip is something that the source lists and that was not taken.
type Skip struct {
	// Item is ADDON@VERSION, or as much of that as is known.
	Item string `json:"item"`
	// Cause is "template" (unfilled placeholders too), "absent" or "invalid".
	Cause string `json:"cause"`
	// Reason gives the file, the line and the fault.
	Reason string `json:"reason"`
	// Err is the error behind Reason.
	Err error `json:"-"`
}

// Plan is all that an import would publish.
type Plan struct {
	Items   []publish.Item
	Skipped []Skip
	Notes   []string
	// Guessed says that a version was guessed, for which Options.Version can stand in.
	Guessed bool
	// KeptOut says that Publish, which was not forced, kept a bundle out of a channel.
	KeptOut bool
}

// Formats lists the formats that Read takes.
func Formats() []string { return []string{"declarative", "kops", "cluster-bundle"} }

// Read works out the bundles in a source. It writes nothing.
func Read(ctx context.Context, format, source string, opts Options) (*Plan, error) {
	files, err := fetch.New(opts.Source.Fetch)
	if err != nil {
		return nil, err
	}
	in := &importer{opts: opts, files: files}
	switch format {
	case "declarative":
		err = in.declarative(ctx, source)
	case "kops":
		err = in.kops(ctx, source)
	case "cluster-bundle":
		err = in.clusterBundle(ctx, source)
	default:
		err = fmt.Errorf("%q is not one of the formats %s", format, strings.Join(Formats(), ", "))
	}
	if err != nil {
		return nil, err
	}
	return &in.Plan, nil
}

type importer struct {
	Plan
	opts  Options
	files *fetch.Reader
}

func (in *importer) notef(format string, args ...any) {
	in.Notes = append(in.Notes, fmt.Sprintf(format, args...))
}

// unreachable marks a failure to read that says nothing about what was to be read.
type unreachable struct{ error }

func (e unreachable) Unwrap() error { return e.error }

// skip records why an item is not taken. It hands back the errors that must end
// the import instead: a server that is down does not make a manifest absent.
func (in *importer) skip(item string, err error) error {
	cause := CauseInvalid
	switch {
	case errors.Is(err, fs.ErrNotExist):
		cause = CauseAbsent
	case errors.Is(err, document.ErrTemplate):
		cause = CauseTemplate
	case errors.Is(err, trust.ErrUntrusted), errors.Is(err, bundle.ErrIntegrity), errors.Is(err, context.Canceled),
		errors.Is(err, fs.ErrPermission), errors.As(err, new(unreachable)):
		return fmt.Errorf("%s: %w", item, err)
	}
	if !slices.ContainsFunc(in.Skipped, func(s Skip) bool { return s.Item == item && s.Reason == err.Error() }) {
		in.Skipped = append(in.Skipped, Skip{Item: item, Cause: cause, Reason: err.Error(), Err: err})
	}
	return nil
}

func (in *importer) build(meta bundle.Metadata, objects []manifest.Object) (publish.Item, error) {
	if err := pack.CheckSecrets(objects, in.opts.Source.PublicSecrets); err != nil {
		return publish.Item{}, err
	}
	b, err := bundle.New(meta, objects, bundle.Options{StandardConfigType: in.opts.Source.StandardConfigType})
	if err != nil {
		return publish.Item{}, err
	}
	if meta.Variant != "" {
		if _, err := kube.Effective(meta.Variant, objects); err != nil {
			return publish.Item{}, err
		}
	}
	compatibility, err := kube.Effective(meta.Kubernetes, objects)
	item := publish.Item{Bundle: b, Compatibility: &compatibility, Channels: in.opts.Channels}
	if len(item.Channels) == 0 {
		item.Channels = []string{channel.Default}
	}
	return item, err
}

// addonName respells the upper case and underscores that other tools allow.
func addonName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

func ref(name, version string) string {
	return bundle.Requirement{Name: name, Version: version}.String()
}

// Publish pushes the plan's bundles, in one head for each channel. Unless
// forced, a bundle whose requirements a channel cannot meet is stored but kept
// out of that channel, so that one skipped component does not stop the others.
func (p *Plan) Publish(
	ctx context.Context, w *publish.Writer, opts publish.PushOptions, force bool,
) (*publish.Report, error) {
	if opts.Repack {
		if err := p.repin(ctx, w, opts); err != nil {
			return nil, err
		}
	}
	var warnings []string
	hasRequirements := func(item publish.Item) bool { return len(item.Bundle.Config.Requires) > 0 }
	if !force && slices.ContainsFunc(p.Items, hasRequirements) {
		held, err := w.Uninstallable(ctx, p.Items, opts)
		if err != nil {
			return nil, err
		}
		p.KeptOut = len(held) > 0
		for _, h := range held {
			for i, item := range p.Items {
				if c := item.Bundle.Config; ref(c.Name, c.Version) == h.Ref {
					p.Items[i].Channels = slices.DeleteFunc(slices.Clone(item.Channels), func(name string) bool {
						return name == h.Channel
					})
				}
			}
			warnings = append(warnings, fmt.Sprintf("%s is stored but kept out of channel %s: %s",
				h.Ref, h.Channel, h.Reason))
		}
	}
	report, err := w.Push(ctx, p.Items, opts)
	if err != nil {
		return nil, err
	}
	report.Warnings = append(report.Warnings, warnings...)
	return report, nil
}

// repin makes the sets name the builds that their members are about to get.
// They would otherwise go on installing the content from before a change.
func (p *Plan) repin(ctx context.Context, w *publish.Writer, opts publish.PushOptions) error {
	isSet := func(item publish.Item) bool { return item.Bundle.Config.Objects == 0 }
	if !slices.ContainsFunc(p.Items, isSet) {
		return nil
	}
	versions, err := w.Repacked(ctx, slices.DeleteFunc(slices.Clone(p.Items), isSet), opts)
	if err != nil {
		return err
	}
	for i, item := range p.Items {
		if !isSet(item) {
			continue
		}
		meta := item.Bundle.Config.Metadata
		meta.Requires = slices.Clone(meta.Requires)
		for j, member := range meta.Requires {
			meta.Requires[j].Version = cmp.Or(versions[member.String()], member.Version)
		}
		standard := item.Bundle.ConfigBlob.MediaType != bundle.ConfigMediaType
		if p.Items[i].Bundle, err = bundle.New(meta, nil, bundle.Options{StandardConfigType: standard}); err != nil {
			return err
		}
	}
	return nil
}
