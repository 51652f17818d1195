package fetch

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"bundlectl.dev/internal/base/gitcmd"
)

// Tags lists the tags of a git repository at an http(s) address.
func (r *Reader) Tags(ctx context.Context, repository string) ([]string, error) {
	address, err := url.Parse(repository)
	if err != nil || !IsURL(repository) {
		return nil, fmt.Errorf("%s is not the https address of a git repository", Name(repository))
	}
	if err := r.Policy.Allow("git+" + repository); err != nil {
		return nil, err
	}
	if err := r.CheckScheme(address); err != nil {
		return nil, err
	}
	git := gitcmd.Git{
		Remote: repository, CAFile: r.CAFile, NoRedirects: r.Policy != nil, IdleTimeout: r.IdleTimeout,
		Env: []string{"GIT_ALLOW_PROTOCOL=" + address.Scheme, "GIT_TERMINAL_PROMPT=0"},
	}
	listing, err := git.Run(ctx, nil, "ls-remote", "--tags", "--refs", "--", repository)
	if err != nil {
		return nil, fmt.Errorf("list the tags of %s: %w", Name(repository), err)
	}
	var tags []string
	for line := range strings.Lines(listing) {
		if _, tag, found := strings.Cut(strings.TrimSpace(line), "\trefs/tags/"); found {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}
