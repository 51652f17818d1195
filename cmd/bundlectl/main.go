// Command bundlectl packs, publishes, mirrors and installs Kubernetes add-ons.
package main

import (
	"os"

	"bundlectl.dev/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
