package mirror

import (
	"errors"
	"fmt"
	"strings"
)

// These errors mark the refusals that an option overrides, so that a caller can name it.
var (
	// ErrIsOrigin means that publishers write the destination. Force overrides it.
	ErrIsOrigin = errors.New("the destination is an origin")
	// ErrConflict means that the run would replace a newer head, or content from elsewhere. Force overrides it.
	ErrConflict = errors.New("the destination holds other content")
	// ErrDamaged means that the destination needs Repair.
	ErrDamaged = errors.New("the destination is damaged")
	// ErrUnknownRole means that the destination is too damaged to tell from an origin. It needs Repair and Force.
	ErrUnknownRole = errors.New("the destination may be an origin")
	// ErrOtherChannel means that a channel which is not selected cannot be read. It needs Repair or Prune.
	ErrOtherChannel = errors.New("another channel is damaged")
	// ErrLostHead means that Prune would remove a channel whose head the source has lost.
	ErrLostHead = errors.New("the source has lost a head")
	// ErrNoChannels means that the source has nothing that a run without Writable copies.
	ErrNoChannels = errors.New("the source has no channel")
	// ErrSameCatalog means that the source is the destination. Nothing overrides it.
	ErrSameCatalog = errors.New("the same catalog")
	// ErrTooManyViews means that the views would pass MaxViews.
	ErrTooManyViews = errors.New("too many static views")
	// ErrNotFetching means that ImageSources or RefreshImages is set without AllImages.
	ErrNotFetching = errors.New("the run fetches no images")
	// ErrNoImages means that Platforms is set for a run that copies no image.
	ErrNoImages = errors.New("there are no images to filter by platform")
)

// refusal is an error with a message of its own, which also matches one of those above.
type refusal struct {
	error
	kind error
}

func (e refusal) Unwrap() []error { return []error{e.error, e.kind} }

func refuse(kind error, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), kind}
}

// ignore returns err, unless it is the expected one.
func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// ImagesError ends a run that did all but fetch some images. What it did is to be kept.
type ImagesError struct{ Failed []Failure }

func (e *ImagesError) Error() string {
	var s strings.Builder
	s.WriteString("these images could not be fetched; all else was mirrored, and the next run tries them again:")
	for _, f := range e.Failed {
		fmt.Fprintf(&s, "\n  %s (used by %s): %s", f.Image, joinFirst(f.Bundles, 3), f.Reason)
	}
	s.WriteString("\nif one is no image at all, its publisher can list it under notImages in bundlectl.yaml")
	return s.String()
}

func (e *ImagesError) Unwrap() (causes []error) {
	for _, f := range e.Failed {
		causes = append(causes, f.err)
	}
	return causes
}

// joinFirst joins the first few of many names.
func joinFirst(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
