// Package schemas holds the JSON Schema of every bundlectl.dev/v1 document, in a
// file named for its kind. They are generated from the Go types.
//
// The schemas of files that people type allow no unknown field. The others do,
// since a later release may add one.
package schemas

import "embed"

//go:generate go run ../internal/tools/refgen ..

// FS holds KIND.json for each kind.
//
//go:embed *.json
var FS embed.FS
