package bundle

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const maxNameLength = 63

var dnsName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

// CheckName reports why name cannot be an add-on's name. A name that passes is
// safe as a path segment, a repository name and a label value.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the add-on's name is empty")
	case len(name) > maxNameLength:
		return fmt.Errorf("name %.80q is %d characters long, and the limit is %d", name, len(name), maxNameLength)
	case !dnsName.MatchString(name):
		return fmt.Errorf("name %q is not a lower-case DNS name: "+
			"use a-z, 0-9, '-' and '.', and start and end with a letter or digit", name)
	case name == "index" || name == "bundlectl-channels":
		return fmt.Errorf("name %q is reserved for the catalog's own use: choose another", name)
	case strings.HasSuffix(name, ".yaml") || strings.HasSuffix(name, ".json"):
		return fmt.Errorf("name %q would be taken for a file in URLs: drop the .yaml or .json", name)
	}
	return nil
}

// SplitRef takes apart NAME or NAME@VERSION or NAME@RANGE, and checks both parts.
func SplitRef(ref string) (name, versionOrRange string, err error) {
	name, versionOrRange, found := strings.Cut(ref, "@")
	if err := CheckName(name); err != nil {
		return "", "", err
	}
	versionOrRange = strings.TrimSpace(versionOrRange)
	if found && versionOrRange == "" {
		return "", "", fmt.Errorf("%q has nothing after the @: give a version or range, or drop the @", ref)
	}
	if _, err := ParseConstraint(versionOrRange); err != nil {
		return "", "", fmt.Errorf("%s: %w", name, err)
	}
	return name, versionOrRange, nil
}
