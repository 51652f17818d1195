package manifest

import (
	"errors"
	"fmt"

	"bundlectl.dev/internal/base/document"
)

var (
	// ErrNoObjects marks YAML that is not a manifest, such as a chart's values or a CI file.
	ErrNoObjects = errors.New("holds no Kubernetes objects")
	// ErrNoMetadata marks a document with a custom kind and no metadata, as programs' configuration files are.
	ErrNoMetadata = errors.New("has no metadata.name")
	// ErrTemplate marks input that still holds the actions of a template engine.
	ErrTemplate = document.ErrTemplate
)

// ConflictError is two different objects with one identity.
type ConflictError struct {
	First, Second Object
	// Field is the first one in which they differ.
	Field string
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%s: %s is also defined at %s, with another %s: keep one of them",
		e.Second.Position(), e.Second, e.First.Position(), e.Field)
}
