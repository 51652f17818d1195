package store

import "errors"

// ErrCannotDelete marks a delete that the registry does not offer, or that the
// account may not make. The thing is left as it was.
var ErrCannotDelete = errors.New("the registry does not allow deletes")
