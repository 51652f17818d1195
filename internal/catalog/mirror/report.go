package mirror

import "sync/atomic"

// Report says what a run did or, with DryRun, would do.
type Report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	From       string `json:"from"`
	To         string `json:"to"`
	DryRun     bool   `json:"dryRun,omitempty"`
	// UpToDate says that there was nothing to do, and nothing was written.
	UpToDate bool            `json:"upToDate"`
	Channels []ChannelReport `json:"channels"`
	Bundles  Tally           `json:"bundles"`
	Images   Tally           `json:"images"`
	Blobs    Tally           `json:"blobs"`
	Views    Tally           `json:"views"`
	// Bytes is the size of the blobs that were copied.
	Bytes int64 `json:"bytes"`
	// ViewBytes is the size of the static views that were written. In a directory, those that are alike share it.
	ViewBytes int64 `json:"viewBytes"`
	// Files counts the blobs, tags and views that were written, where the destination holds files.
	Files int `json:"files"`
	// ImageRegistry is where to relocate manifests to, for a registry that holds images.
	ImageRegistry string `json:"imageRegistry,omitempty"`
	// Copied lists the bundles and images that were copied.
	Copied []Copied `json:"copied,omitempty"`
	// Removed names the channels, bundles and images that were pruned.
	Removed []string `json:"removed,omitempty"`
	// Gaps is what resolves at the source and will not resolve from the mirror.
	Gaps []Gap `json:"gaps,omitempty"`
	// Failed lists the images that could not be fetched.
	Failed []Failure `json:"failed,omitempty"`
	// MissingImages are the images of new bundles that a mirror with images will lack.
	MissingImages []string `json:"missingImages,omitempty"`
	// Repositories are those that a registry must hold or let the run create.
	Repositories []string `json:"repositories,omitempty"`
	Warnings     []string `json:"warnings,omitempty"`
}

// ChannelReport says how a channel moved.
type ChannelReport struct {
	Name string `json:"name"`
	// Previous is the sequence that the mirror had. It is absent for a new channel.
	Previous uint64 `json:"previous,omitempty"`
	Sequence uint64 `json:"sequence"`
}

// Tally counts one kind of thing.
type Tally struct {
	Copied int `json:"copied"`
	// Skipped counts those that the destination, or a delta's site, had already.
	Skipped int `json:"skipped"`
	Removed int `json:"removed"`
}

// Copied is one bundle or image.
type Copied struct {
	Name string `json:"name"`
	// Bytes counts a blob that several share for the first of them.
	Bytes int64 `json:"bytes"`
}

// Gap is an add-on whose pick, or a dependency of it, is not mirrored for some minors.
type Gap struct {
	Channel    string   `json:"channel"`
	Addon      string   `json:"addon"`
	Kubernetes []string `json:"kubernetes"`
}

// Failure is an image that could not be fetched.
type Failure struct {
	Image string `json:"image"`
	// Bundles are those that use it.
	Bundles []string `json:"bundles"`
	Reason  string   `json:"reason"`

	err error
}

// Progress may be read while a run goes on. A total is zero until it is known.
type Progress struct {
	Bytes, TotalBytes atomic.Int64
	Views, TotalViews atomic.Int64
}
