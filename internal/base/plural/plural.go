// Package plural words numbers of things for messages and pages.
package plural

import "fmt"

// Count spells a number of things: "1 object", "2 objects".
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
