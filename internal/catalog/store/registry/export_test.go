package registry

import "math"

// ListPlainly makes a store list as release 0.1 does: from the first tag, and
// then by the registry's links. That release agrees on heads as this one does.
func (s *Store) ListPlainly() { s.remote.plainUntil.Store(math.MaxInt64) }
