package web

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

// A CRD can be tens of thousands of lines, which the command line shows better.
const (
	linesPerObject = 400
	linesPerPage   = 6000
	objectsShown   = 1000
)

type diffPage struct {
	*diff.Report
	Name, Address string
	Cluster       cluster
	Old, New      version
	Versions      []version
	// Subjects hold the permissions gained, and Images the changes, of the add-on and of what it requires.
	Subjects []subject
	Images   []imageChange
	Required []requiredChange

	// VariantsFor is the Kubernetes version whose variants are compared, if not all are.
	VariantsFor string

	Added, Changed, Removed int
	Shown                   []shownObject
	// Cut marks a page that leaves something out, and Command prints the rest.
	Cut     bool
	Command *command
}

type imageChange struct {
	diff.Change
	// Of names the requirement that has the image, if that is not the page's add-on.
	Of string
}

// requiredChange is a requirement that resolves to another version, or that comes or goes.
type requiredChange struct {
	diff.Change
	Name, Link string
}

type shownObject struct {
	diff.ObjectChange
	Plus, Minus, LeftOut int
}

var errTooLarge = errors.New("too large for a page")

func (s *site) diffPage(r *http.Request, f *frame) (any, error) {
	ch, name := f.Channel.Channel, r.PathValue("addon")
	p := &diffPage{Name: name, Address: f.Home() + "/addons/" + name, Versions: versionsOf(ch, name)}
	if err := p.choose(r, ch); err != nil {
		return nil, err
	}
	f.Title = name + " " + p.Old.Name() + " → " + p.New.Name()
	kubernetes := p.commonKubernetes(ch)
	from, to := p.Old.variantFor(kubernetes), p.New.variantFor(kubernetes)
	p.Command = f.Auth.bundlectl("diff", name+"@"+p.Old.Name(), name+"@"+p.New.Name(), "--channel", ch.Head.Channel)

	var err error
	hasVariants := len(p.Old) > 1 || len(p.New) > 1
	if hasVariants && p.Cluster.Kubernetes.IsZero() {
		p.Report, _ = s.compare(r.Context(), name, p.Old, p.New) // they may be too large, or not all mirrored
	}
	if p.Report == nil {
		p.Report, err = s.compare(r.Context(), name, only(from), only(to))
		if hasVariants {
			p.VariantsFor, p.Cut = kubernetes.String(), true
		}
	}
	if errors.Is(err, errTooLarge) {
		p.Cut = true
		return p, nil
	} else if err != nil {
		return nil, err
	}
	s.addReport(p, p.Report, "")
	p.setObjects()

	had, resolved := brought(ch, name, from, p.Cluster.on(kubernetes))
	has, resolves := brought(ch, name, to, p.Cluster.on(kubernetes))
	if resolved && resolves {
		s.addRequired(r.Context(), f, p, had, has)
	} else {
		p.Warnings = append(p.Warnings, "What it requires does not resolve in this channel, and is not counted.")
	}
	return p, nil
}

// choose compares the newest version with the one before it, unless told otherwise.
func (p *diffPage) choose(r *http.Request, ch *channel.Channel) (err error) {
	if len(p.Versions) == 0 {
		return noAddon(ch, p.Name)
	}
	if p.Cluster, err = clusterOf(r); err != nil {
		return err
	}
	if p.New, err = chosenVersion(r, ch, "to"); err != nil {
		return err
	} else if p.New == nil {
		p.New = newestOffered(ch, p.Name)
	}
	if p.Old, err = chosenVersion(r, ch, "from"); p.Old == nil {
		p.Old = before(p.Versions, p.New)
	}
	if p.Old == nil {
		p.Old = p.New
	}
	return err
}

// commonKubernetes is the visitor's version, or else the newest minor that both sides fit.
func (p *diffPage) commonKubernetes(ch *channel.Channel) kube.Version {
	minors := newestFirst(ch)
	i := slices.IndexFunc(minors, p.Old.Kubernetes().Intersect(p.New.Kubernetes()).Contains)
	if i < 0 {
		return cmp.Or(p.Cluster.Kubernetes, ch.Index.Newest().MinorOnly())
	}
	return cmp.Or(p.Cluster.Kubernetes, minors[i])
}

// only returns one variant as a version, or nil for nil.
func only(e *channel.Entry) version {
	if e == nil {
		return nil
	}
	return version{*e}
}

// compare takes nil for a side on which the add-on is absent.
func (s *site) compare(ctx context.Context, addon string, from, to version) (*diff.Report, error) {
	return decode(ctx, s, func() (*diff.Report, error) {
		var sides [2]diff.Side
		var parsed []*bundle.Bundle
		for i, v := range []version{from, to} {
			side := diff.Side{Label: addon, Bundle: &bundle.Bundle{}, Kubernetes: v.Kubernetes()}
			for _, e := range slices.Backward(v) {
				b, err := s.catalog.Bundle(ctx, e.Pick(addon))
				if err != nil {
					return nil, err
				}
				parsed = append(parsed, b)
				if tooLarge(parsed...) {
					return nil, errTooLarge
				}
				side.Bundle, side.Variants = b, append(side.Variants, b)
			}
			sides[i] = side
		}
		return diff.Compare(sides[0], sides[1])
	})
}

// addReport takes the images and permissions of the add-on, or of one that it requires.
func (s *site) addReport(p *diffPage, report *diff.Report, of string) {
	p.Cut = p.Cut || len(report.Gained) > itemsShown || len(report.Images) > itemsShown
	for _, gained := range bySubject(report.Gained) {
		gained.From = of
		p.Subjects = append(p.Subjects, gained)
	}
	for _, c := range report.Images[:min(len(report.Images), itemsShown)] {
		c.From, c.To = s.relocate(c.From), s.relocate(c.To)
		p.Images = append(p.Images, imageChange{c, of})
	}
}

// addRequired compares what each side brings along.
func (s *site) addRequired(ctx context.Context, f *frame, p *diffPage, had, has []channel.Pick) {
	sides := map[string][2]*channel.Entry{}
	for i, picks := range [][]channel.Pick{had, has} {
		for _, pick := range picks {
			pair := sides[pick.Name]
			pair[i] = f.Channel.Entry(pick.Name, pick.Version)
			sides[pick.Name] = pair
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sides)) {
		from, to := sides[name][0], sides[name][1]
		if name == p.Name || from == to {
			continue
		}
		if len(p.Required) == partsShown {
			p.Warnings = append(p.Warnings, "More of what it requires changes than this page can list.")
			return
		}
		change := requiredChange{Name: name, Link: f.Home() + "/addons/" + name}
		if from != nil {
			change.From = bundle.BaseVersion(from.Version)
		}
		if to != nil {
			change.To = bundle.BaseVersion(to.Version)
		}
		if from != nil && to != nil {
			change.Link = withQuery(change.Link+"/diff", "from", change.From, "to", change.To)
		}
		p.Required = append(p.Required, change)
		report, err := s.compare(ctx, name, only(from), only(to))
		switch {
		case errors.Is(err, errTooLarge):
			p.Warnings = append(p.Warnings, name+" is too large for this page, and is not counted.")
		case err != nil:
			p.Warnings = append(p.Warnings, name+" is not counted. "+s.asProblem(ctx, err).Text)
		default:
			s.addReport(p, report, name)
		}
	}
}
