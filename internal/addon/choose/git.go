package choose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/trust"
)

// fromGit packs a path of one commit.
func (r *resolver) fromGit(ctx context.Context, item *addon.Item) (*bundle.Bundle, error) {
	repository, address := gitAddress(item.Git.URL)
	if err := r.sources.Network.Policy.Allow(address); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "bundlectl-git-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	root, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	scheme, _, _ := strings.Cut(strings.TrimPrefix(address, "git+"), "://")
	if addon.IsLocal(repository) {
		scheme = "file"
	} else if !slices.Contains([]string{"https", "http", "ssh", "git"}, scheme) {
		return nil, errors.New("a repository is fetched over https, ssh or file")
	}
	opts := fetch.CheckoutOptions{Ref: item.Git.Ref, Protocol: scheme, NoRedirects: r.sources.Network.Policy != nil}
	opts.IdleTimeout = r.sources.Network.IdleTimeout
	if r.sources.Network.CAFile != "" {
		if opts.CAFile, err = filepath.Abs(r.sources.Network.CAFile); err != nil {
			return nil, err
		}
	}
	if err := fetch.Checkout(ctx, root, repository, opts); err != nil {
		return nil, err
	}
	source, err := filepath.EvalSymlinks(filepath.Join(root, filepath.FromSlash(item.Git.Path)))
	if err != nil {
		return nil, fmt.Errorf("the repository has no %s at %s", item.Git.Path, cmp.Or(item.Git.Ref, "HEAD"))
	}
	if !fetch.Within(root, source) {
		return nil, fmt.Errorf("%w: %s is a link that leaves the repository", trust.ErrUntrusted, item.Git.Path)
	}
	b, err := r.fromPath(ctx, item, source, root)
	if err != nil {
		return nil, rephrased{err, strings.ReplaceAll(err.Error(), root+string(filepath.Separator), "")}
	}
	return b, nil
}

// rephrased is an error in other words.
type rephrased struct {
	cause error
	text  string
}

func (e rephrased) Error() string { return e.text }
func (e rephrased) Unwrap() error { return e.cause }

// gitAddress spells a repository for git, and for the source policy.
func gitAddress(url string) (repository, address string) {
	repository = strings.TrimPrefix(url, "git+")
	switch {
	case strings.HasPrefix(repository, "git://"):
		return repository, repository
	case strings.Contains(repository, "://"):
		return repository, "git+" + repository
	case !addon.IsLocal(repository):
		host, path, _ := strings.Cut(repository, ":")
		return repository, "git+ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	if abs, err := filepath.Abs(repository); err == nil {
		repository = abs // git runs in another directory
	}
	return repository, repository
}
