package update

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/helm"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
)

// upstream is where a source stands among its releases, all as upstream spells them.
type upstream struct {
	source, current string
	releases        []string
	// url holds current, if the source is a URL.
	url string
}

// upstreamOf returns nil for a source that has no releases to follow. The
// version is the add-on's own, which a URL must hold.
func upstreamOf(ctx context.Context, r *fetch.Reader, s pack.SourceSpec, version string) (*upstream, error) {
	switch {
	case s.URL != "":
		return taggedUpstream(ctx, r, s, version)
	case s.Repo == "":
		return nil, nil
	}
	releases, err := helm.Versions(ctx, r, s.Repo, s.Chart)
	return &upstream{source: s.Chart, current: s.Version, releases: releases}, err
}

// The addresses at which GitHub, GitLab and Gitea give a tag's files.
var (
	forgeFile = regexp.MustCompile(`^(https?://[^/]+/.+?)/(?:-/raw|-/releases|releases/download|raw)/`)
	githubRaw = regexp.MustCompile(`^https://raw\.githubusercontent\.com/([^/]+/[^/]+)/`)
)

func repositoryOf(s pack.SourceSpec) string {
	if s.Repo != "" {
		return s.Repo
	}
	if m := githubRaw.FindStringSubmatch(s.URL); m != nil {
		return "https://github.com/" + m[1]
	}
	if m := forgeFile.FindStringSubmatch(s.URL); m != nil {
		return m[1]
	}
	return ""
}

// taggedUpstream takes the tags that are spelled like the one in the URL, since
// one repository often has several series, such as v1.2.3 and chart-4.5.6.
func taggedUpstream(ctx context.Context, r *fetch.Reader, s pack.SourceSpec, version string) (*upstream, error) {
	current, _, _ := strings.Cut(strings.TrimPrefix(version, "v"), "+")
	repository, holdsVersion := repositoryOf(s), current != "" && len(occurrences(s.URL, current)) > 0
	switch {
	case (repository == "" || !holdsVersion) && s.Follow == "" && s.Repo == "":
		return nil, nil
	case !holdsVersion:
		return nil, fmt.Errorf("the url does not hold the add-on's version, %q, so it cannot follow releases", version)
	case repository == "":
		return nil, errors.New("the url does not say which git repository has its tags: give that as repo")
	}
	tags, err := r.Tags(ctx, repository)
	if err != nil {
		return nil, err
	}
	prefix, found := tagPrefix(tags, current, s.URL)
	if !found {
		return nil, fmt.Errorf("%s has no tag for version %s", fetch.Name(repository), current)
	}
	u := &upstream{source: fetch.Name(s.URL), current: current, url: s.URL}
	for _, tag := range tags {
		if release, like := strings.CutPrefix(tag, prefix); like && release != "" && isDigit(release[0]) {
			u.releases = append(u.releases, release)
		}
	}
	return u, nil
}

// tagPrefix returns what stands before the version in its tag: in the longest
// tag that the URL holds, or else in the shortest of all.
func tagPrefix(tags []string, version, url string) (prefix string, found bool) {
	best := 0
	for _, tag := range tags {
		before, ends := strings.CutSuffix(tag, version)
		if !ends || before != "" && (isDigit(before[len(before)-1]) || strings.HasSuffix(before, ".")) {
			continue
		}
		rank := -len(tag)
		if strings.Contains(url, tag) {
			rank = len(tag)
		}
		if !found || rank > best {
			prefix, best, found = before, rank, true
		}
	}
	return prefix, found
}

// newest returns the move to the newest release that follow allows: by default,
// one of the same major. Pre-releases count only if follow names one.
func (u *upstream) newest(follow string) (move Move, found bool, err error) {
	best, err := bundle.NormalizeVersion(u.current)
	if err != nil {
		return move, false, err
	}
	if follow == "" {
		follow, _, _ = strings.Cut(best, ".")
	}
	allowed, err := bundle.ParseConstraint(follow)
	if err != nil {
		return move, false, fmt.Errorf("follow: %w", err)
	}
	move = Move{Source: u.source, From: u.current}
	for _, release := range u.releases {
		version, err := bundle.NormalizeVersion(release)
		if err != nil || !wholeVersion.MatchString(release) || (isPreRelease(version) && !namesPreRelease.MatchString(follow)) {
			continue
		}
		if allowed.Allows(version) && bundle.CompareVersions(version, best) > 0 {
			best, move.To, found = version, release, true
		}
	}
	if found && u.url != "" {
		move.url = replaceVersion(u.url, u.current, move.To)
	}
	return move, found, nil
}

var (
	// wholeVersion leaves out tags such as "v1", which move.
	wholeVersion    = regexp.MustCompile(`^v?\d+\.\d+`)
	namesPreRelease = regexp.MustCompile(`\d-\w`)
)

func isPreRelease(version string) bool {
	core, _, _ := strings.Cut(version, "+")
	return strings.Contains(core, "-")
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// occurrences finds a version in a URL's path where it is no part of a longer number.
func occurrences(url, version string) (offsets []int) {
	_, rest, _ := strings.Cut(url, "://")
	_, path, _ := strings.Cut(rest, "/")
	for at := len(url) - len(path); ; at++ {
		i := strings.Index(url[at:], version)
		if i < 0 {
			return offsets
		}
		at += i
		end := at + len(version)
		if !isDigit(url[at-1]) && url[at-1] != '.' && (end == len(url) || !isDigit(url[end])) {
			offsets = append(offsets, at)
		}
	}
}

func replaceVersion(url, old, next string) string {
	var out strings.Builder
	done := 0
	for _, at := range occurrences(url, old) {
		out.WriteString(url[done:at] + next)
		done = at + len(old)
	}
	return out.String() + url[done:]
}

// sameRelease reports whether an add-on's version is a build of an upstream release.
func sameRelease(own, release string) bool {
	own, errOwn := bundle.NormalizeVersion(own)
	release, errRelease := bundle.NormalizeVersion(release)
	return errOwn == nil && errRelease == nil && (own == release || strings.HasPrefix(own, release+"+"))
}

// spellLike gives a release the "v" and the label, such as +eks, of the add-on's
// old version. A build number starts again with each release.
func spellLike(old, release string) string {
	release = strings.TrimPrefix(release, "v")
	if strings.HasPrefix(old, "v") {
		release = "v" + release
	}
	stem, _ := bundle.SplitBuild(old)
	if _, label, _ := strings.Cut(stem, "+"); label != "" && !strings.Contains(release, "+") {
		return release + "+" + strings.TrimSuffix(label, ".")
	}
	return release
}
