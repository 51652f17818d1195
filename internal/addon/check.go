package addon

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

var (
	sha256Pattern = regexp.MustCompile(`^(sha256:)?[0-9a-fA-F]{64}$`)
	// scpPattern is git's user@host:path. A host of one letter is a Windows drive.
	scpPattern = regexp.MustCompile(`^(\w[\w.-]*@)?\w[\w.-]+:[^:]`)
)

// IsLocal reports whether an address is on this machine's disk.
func IsLocal(address string) bool {
	if scheme, _, found := strings.Cut(address, "://"); found {
		return strings.HasSuffix(strings.ToLower(scheme), "file")
	}
	return !scpPattern.MatchString(address)
}

// check returns the first field at fault, with its fault.
func (i Item) check() (field string, err error) {
	if err := bundle.CheckName(i.Name); err != nil {
		return "name", err
	}
	switch refs := i.SourceFields(); {
	case len(refs) > 1:
		return refs[1], fmt.Errorf("both %s and %s are given: an add-on has one source", refs[0], refs[1])
	case len(refs) == 1 && i.Catalog+i.Channel != "":
		return refs[0], fmt.Errorf("%s names the bundle itself, so catalog and channel do not apply: "+
			"remove one or the other", refs[0])
	}
	return i.Spec.check()
}

func (s Spec) check() (field string, err error) {
	if field, err := s.checkSource(); err != nil {
		return field, err
	}
	if s.Namespace != "" {
		if err := invalid("namespace", s.Namespace, validation.IsDNS1123Label); err != nil {
			return "namespace", err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if strings.HasPrefix(key, "bundlectl.dev/") {
			return "labels", fmt.Errorf("label %q: the prefix bundlectl.dev/ is reserved", key)
		}
		keyErr := invalid("label", key, validation.IsQualifiedName)
		if err := errors.Join(keyErr, invalid("label value", s.Labels[key], validation.IsValidLabelValue)); err != nil {
			return "labels", err
		}
	}
	if err := bundle.CheckRegistry(s.ImageRegistry); err != nil {
		return "imageRegistry", err
	}
	for n, ignored := range s.IgnoreFields {
		if err := ignored.check(); err != nil {
			return fmt.Sprintf("ignoreFields[%d]", n), err
		}
	}
	for n, secret := range s.Secrets {
		if err := secret.Check(s.Secrets[:n]); err != nil {
			return fmt.Sprintf("secrets[%d]", n), err
		}
	}
	return "", nil
}

func (s Spec) checkSource() (field string, err error) {
	if _, err := bundle.ParseConstraint(s.Version); err != nil {
		return "version", err
	}
	if s.Channel != "" {
		if err := channel.CheckName(s.Channel); err != nil {
			return "channel", err
		}
	}
	for n, r := range s.Requires {
		_, err := bundle.ParseConstraint(r.Version)
		if err := errors.Join(bundle.CheckName(r.Name), err); err != nil {
			return fmt.Sprintf("requires[%d]", n), err
		}
	}
	switch {
	case s.URL != "" && !strings.HasPrefix(s.URL, "https://") && !strings.HasPrefix(s.URL, "http://"):
		return "url", errors.New("a url starts with https://; use path, git or oci for other sources")
	case s.Digest != "" && s.URL == "":
		return "digest", errors.New("digest goes with url; pin an OCI bundle as oci://HOST/PATH@DIGEST, " +
			"and git by a commit as ref")
	case s.Digest != "" && !sha256Pattern.MatchString(s.Digest):
		return "digest", fmt.Errorf("%.80q is not a SHA-256: write sha256: and the 64 digits that sha256sum prints",
			s.Digest)
	case s.OCI != "" && !strings.HasPrefix(s.OCI, "oci://"):
		return "oci", errors.New("write an OCI bundle as oci://HOST/PATH:VERSION or oci://HOST/PATH@DIGEST")
	case s.Git == nil:
	case s.Git.URL == "" || strings.HasPrefix(s.Git.URL, "-"):
		return "git", errors.New("git needs the url of a repository")
	case strings.HasPrefix(s.Git.Ref, "-") || strings.HasPrefix(s.Git.Ref, "+") ||
		strings.ContainsAny(s.Git.Ref, ":* \t\n"):
		return "git.ref", fmt.Errorf("%q is not a branch, tag or commit", s.Git.Ref)
	case s.Git.Path != "" && !filepath.IsLocal(filepath.FromSlash(s.Git.Path)):
		return "git.path", fmt.Errorf("path %q leaves the repository", s.Git.Path)
	}
	return "", nil
}

func (s Spec) checkRemote() error {
	const never = "an Addon cannot name a path on the operator's disk"
	switch {
	case s.Catalog != "" && (IsLocal(s.Catalog) || !strings.Contains(s.Catalog, "://")):
		return fmt.Errorf("catalog: %s; give an oci://, s3://, gs:// or https:// address", never)
	case s.Git != nil && IsLocal(s.Git.URL):
		return fmt.Errorf("git: %s", never)
	case slices.ContainsFunc(s.Patches, func(p Patch) bool { return p.Path != "" }):
		return fmt.Errorf("patches: %s", never)
	}
	return nil
}

func (f IgnoredFields) check() error {
	if f.Target == (Target{}) || len(f.Paths) == 0 {
		return errors.New("ignoreFields takes a target and paths, " +
			"as in {target: {kind: Deployment}, paths: [/spec/replicas]}")
	}
	identity := []string{"/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace"}
	for _, path := range f.Paths {
		switch {
		case !strings.HasPrefix(path, "/") || strings.HasSuffix(path, "/"):
			return fmt.Errorf("%.80q is not a JSON pointer such as /spec/replicas", path)
		case slices.Contains(identity, path):
			return fmt.Errorf("%s names the object, and cannot be ignored", path)
		}
	}
	return nil
}

func invalid(what, value string, check func(string) []string) error {
	if faults := check(value); len(faults) > 0 {
		fault, _, _ := strings.Cut(faults[0], " (e.g.")
		return fmt.Errorf("%s %.80q is not valid: %s", what, value, fault)
	}
	return nil
}
