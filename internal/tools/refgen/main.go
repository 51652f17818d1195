// Command refgen writes the reference that follows from the code: the JSON
// Schemas and the page of commands. Its argument is the top of the checkout.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "refgen:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: refgen CHECKOUT")
	}
	if err := os.Chdir(args[0]); err != nil {
		return err
	}
	files, err := generate()
	for path, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.FromSlash(path), data, 0o644))
	}
	return err
}

// generate returns each file by its path. It runs at the top of the checkout.
func generate() (map[string][]byte, error) {
	files, err := generateSchemas()
	if err != nil {
		return nil, err
	}
	files["docs/commands.md"] = generateCommands()
	return files, nil
}
