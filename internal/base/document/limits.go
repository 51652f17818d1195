package document

import (
	"errors"

	"go.yaml.in/yaml/v3"
)

const (
	// maxDepth is several times the depth of the deepest CRDs in use.
	maxDepth = 256
	// Aliases may add aliasAllowance bytes to a file, and aliasFactor times its size.
	aliasAllowance = 8 << 20
	aliasFactor    = 4
	// nodeWeight stands for the memory that a value takes beside its text.
	nodeWeight = 16
)

// ErrLimit marks a document that is nested too deep, or whose aliases expand too far.
var ErrLimit = errors.New("the limit")

// limiter refuses documents that would grow out of proportion to their text.
// It works out what aliases expand to without expanding them.
type limiter struct {
	name           string
	allowed, added int
	anchors        map[*yaml.Node]extent
}

type extent struct{ weight, height int }

func newLimiter(name string, size int) *limiter {
	return &limiter{name: name, allowed: aliasAllowance + aliasFactor*size, anchors: map[*yaml.Node]extent{}}
}

// admit checks one document. As it visits every node, it also moves their
// lines down by the lines that came before the document.
func (l *limiter) admit(root *yaml.Node, linesBefore int) error {
	defer clear(l.anchors)
	_, err := l.measure(root, linesBefore, 0)
	return err
}

func (l *limiter) measure(node *yaml.Node, linesBefore, depth int) (extent, error) {
	node.Line += linesBefore
	size := extent{weight: nodeWeight + len(node.Value)}
	if node.Kind == yaml.AliasNode {
		var complete bool
		if size, complete = l.anchors[node.Alias]; !complete {
			return size, errorAt(l.name, node.Line, "alias *%s is inside its own anchor", node.Value)
		}
		l.added += size.weight
		if l.added > l.allowed {
			return size, errorAt(l.name, node.Line, "aliases expand to more than %d MiB, %w for a file of this size",
				l.allowed>>20, ErrLimit)
		}
	}
	if depth+size.height > maxDepth {
		return size, errorAt(l.name, node.Line, "values are nested deeper than %w of %d levels", ErrLimit, maxDepth)
	}
	for _, child := range node.Content {
		inner, err := l.measure(child, linesBefore, depth+1)
		if err != nil {
			return size, err
		}
		size.weight += inner.weight
		size.height = max(size.height, inner.height+1)
	}
	if node.Anchor != "" {
		l.anchors[node] = size
	}
	return size, nil
}
