package kustomize

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/trust"
)

// maxClones ends a cycle of remote bases, which kustomize cannot see in our copies.
const maxClones = 32

// remoteRef matches what kustomize would fetch, and any other scheme.
var remoteRef = regexp.MustCompile(`(?i)^(git::|[a-z][a-z0-9+.-]+://|[a-z][a-z0-9-]*@[^/:]+[:/]|github\.com[/:])`)

func isRemote(ref string) bool { return remoteRef.MatchString(ref) }

// clone is a checkout of a remote base.
type clone struct{ address, revision, dir string }

func (k *kustomizeFS) cloneOf(path string) *clone {
	for i, c := range k.clones {
		if fetch.Within(c.dir, path) {
			return &k.clones[i]
		}
	}
	return nil
}

func (k *kustomizeFS) removeClones() {
	for _, c := range k.clones {
		_ = os.RemoveAll(c.dir)
	}
}

// remote brings a remote file or base here and returns its path from dir.
func (k *kustomizeFS) remote(dir, ref string, r role) (string, error) {
	if !k.files.AllowRemoteBases {
		return "", fetch.Refusef(fetch.RemoteBases,
			"%s is a remote base, which can change under one version: copy it in", transport.Redact(ref))
	}
	base, isRepository := parseGitBase(ref)
	address := ref
	isRepository = isRepository && (r == asPlugin || r == asResource)
	if isRepository {
		address = "git+" + base.repository
		if !strings.Contains(base.repository, "://") {
			address = base.repository
		}
	}
	if c := k.cloneOf(dir); c != nil {
		if err := trust.AllowReference(c.address, address); err != nil {
			return "", err
		}
	} else if lower := strings.ToLower(address); k.files.Root != "" && strings.HasPrefix(lower, "git+file:") {
		return "", fetch.EscapeError("the source", ref)
	}
	if !isRepository {
		data, err := k.files.Download(k.ctx, ref, "")
		if err != nil {
			return "", err
		}
		name := fmt.Sprintf(".download-%d", len(k.downloads))
		k.downloads[filepath.Join(dir, name)], k.roles[filepath.Join(dir, name)] = download{ref, data}, r
		return name, nil
	}
	c, err := k.clone(address, base)
	if err != nil {
		return "", err
	}
	target, err := filepath.EvalSymlinks(filepath.Join(c.dir, filepath.FromSlash(base.dir)))
	switch {
	case err != nil || FileIn(target) == "":
		return "", fmt.Errorf("%s has no kustomization in %q", transport.Redact(base.repository), cmp.Or(base.dir, "."))
	case !fetch.Within(c.dir, target):
		return "", fetch.EscapeError(transport.Redact(address), base.dir)
	}
	k.roles[target] |= r
	return filepath.Rel(dir, target)
}

// gitBase is a base in a git repository, as kustomize spells one:
// REPOSITORY[//DIRECTORY][?ref=REVISION].
type gitBase struct{ repository, dir, revision string }

func parseGitBase(ref string) (base gitBase, ok bool) {
	ref, forced := strings.CutPrefix(ref, "git::")
	ref, rawQuery, _ := strings.Cut(ref, "?")
	query, _ := url.ParseQuery(rawQuery)
	base.revision = cmp.Or(query.Get("ref"), query.Get("version"))
	if strings.HasPrefix(strings.ToLower(ref), "github.com") {
		ref = "https://github.com/" + ref[min(len(ref), len("github.com/")):]
	}
	start := 0 // of the path
	if scheme, rest, found := strings.Cut(ref, "://"); found {
		start = len(scheme) + len("://") + strings.IndexByte(rest, '/') + 1
	} else {
		start = strings.IndexAny(ref, ":/") + 1
	}
	host, rest := ref[:start], ref[start:]
	repository, dir, marked := strings.Cut(rest, "//")
	if !marked {
		segments, length := strings.Split(rest, "/"), 2 // ORGANISATION/REPOSITORY, unless something says otherwise
		if strings.HasPrefix(host, "file:") {
			length = len(segments)
		}
		for i, segment := range segments {
			if strings.HasSuffix(segment, ".git") || (i > 0 && segments[i-1] == "_git") {
				length, marked = i+1, true
				break
			}
		}
		length = min(length, len(segments))
		repository, dir = path.Join(segments[:length]...), path.Join(segments[length:]...)
	}
	base.repository, base.dir = host+repository, dir
	isFile := fetch.IsURL(ref) && !forced && !marked &&
		(fetch.IsManifestName(rest) || (base.revision == "" && !gitHost.MatchString(host)))
	return base, !isFile
}

var gitHost = regexp.MustCompile(`(?i)[/@](github\.com|gitlab\.com|bitbucket\.org)/$`)

func (k *kustomizeFS) clone(address string, base gitBase) (clone, error) {
	if err := k.files.Policy.Allow(address); err != nil {
		return clone{}, err
	}
	protocol := "ssh"
	if u, err := url.Parse(base.repository); err == nil && u.Scheme != "" {
		protocol = u.Scheme
		if protocol != "https" && protocol != "http" && protocol != "ssh" && protocol != "file" {
			return clone{}, fmt.Errorf("%s: a base is fetched over https, ssh or file",
				transport.Redact(base.repository))
		}
		if err := k.files.CheckScheme(u); err != nil {
			return clone{}, err
		}
	}
	if len(k.clones) == maxClones {
		return clone{}, fmt.Errorf("more than %d remote bases, the limit for a kustomization: do they name each other?",
			maxClones)
	}
	dir, err := os.MkdirTemp("", "bundlectl-base-")
	if err == nil {
		dir, err = fetch.RealPath(dir)
	}
	if err != nil {
		return clone{}, err
	}
	c := clone{address: address, revision: cmp.Or(base.revision, "HEAD"), dir: dir}
	k.clones = append(k.clones, c)
	opts := fetch.CheckoutOptions{
		Ref: c.revision, Protocol: protocol, NoRedirects: k.files.Policy != nil, NoLinks: true,
		IdleTimeout: k.files.IdleTimeout, CAFile: k.files.CAFile,
	}
	if err := fetch.Checkout(k.ctx, dir, base.repository, opts); err != nil {
		return clone{}, fmt.Errorf("%s at %s: %w", transport.Redact(base.repository), c.revision, err)
	}
	return c, nil
}
