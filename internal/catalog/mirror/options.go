package mirror

import (
	"errors"
	"slices"
	"time"

	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/trust"
)

// ImageChoice says which images go along with the bundles that use them.
type ImageChoice string

const (
	// HeldImages are those that the source holds. No other registry is asked.
	HeldImages ImageChoice = ""
	// AllImages adds the rest, from the registries that the bundles name.
	AllImages ImageChoice = "all"
	// NoImages copies none.
	NoImages ImageChoice = "none"
)

// Options says what to mirror. The zero value copies every channel whole, with
// no views, and removes nothing.
type Options struct {
	// Channels and Addons are all where empty. An add-on brings its dependencies.
	Channels, Addons []string
	// Kubernetes limits the copy to what clusters in this range can run.
	Kubernetes string
	// Keep limits it to each minor's newest fitting versions.
	Keep int

	Images ImageChoice
	// Platforms filters the platforms of images that no manifest pins by digest.
	Platforms []string
	// ImageSources are OLD=NEW pairs: images below OLD are pulled from below NEW.
	ImageSources []string
	// RefreshImages looks up again the tags and signatures of images that are held.
	RefreshImages bool
	// FlatImages puts each image one level below the path of a registry, which limits their depth.
	FlatImages bool
	// Registry and Policy say how the images' own registries are reached.
	Registry registry.Options
	Policy   *trust.Policy

	// Views are the routes to write as files, where the destination can be served.
	Views []routes.Family
	View  routes.Options
	// IndexPage makes index.html. Nil writes none.
	IndexPage IndexPage

	// MaxViews is the most files that the views may come to. Zero is [DefaultMaxViews].
	MaxViews int

	// Inherit names the options above that are to be as the mirror was last made.
	Inherit Inherit

	// Since makes a delta: what the mirror with this receipt holds is left out.
	Since *receipt.Receipt
	// Prune removes what is not selected.
	Prune bool
	// Writable copies all that the source has, and makes the copy an origin. It takes no filter.
	Writable bool
	// Force allows an older head, another origin's head, and an origin or other
	// files at the destination.
	Force bool
	// Repair reads all that the destination holds, and replaces what is damaged.
	Repair bool
	DryRun bool

	// Client says which heads are accepted.
	Client client.Options
	// Progress, if set, is kept up to date.
	Progress *Progress
	// Waiting is called if another run has the destination.
	Waiting func()
	// LeaseTime is as in package receipt.
	LeaseTime time.Duration
}

// Check reports the names and values that are malformed.
func (o Options) Check() error {
	problems := []error{o.View.Check()}
	for _, name := range o.Channels {
		problems = append(problems, channel.CheckName(name))
	}
	for _, name := range o.Addons {
		problems = append(problems, bundle.CheckName(name))
	}
	for _, platform := range o.Platforms {
		problems = append(problems, checkPlatform(platform))
	}
	for _, pair := range o.ImageSources {
		problems = append(problems, checkImageSource(pair))
	}
	_, err := kube.ParseRange(o.Kubernetes)
	return errors.Join(append(problems, err)...)
}

// filtered reports whether any entry of a selected channel may be left out.
func (o Options) filtered() bool { return len(o.Addons) > 0 || o.Kubernetes != "" || o.Keep > 0 }

// sorted returns a copy with no repeats, or nil.
func sorted[S ~string](values []S) []S { return slices.Compact(slices.Sorted(slices.Values(values))) }
