package fetch

import (
	"cmp"
	"context"
	"os"
	"time"

	"bundlectl.dev/internal/base/gitcmd"
)

// CheckoutOptions say how to fetch a git repository.
type CheckoutOptions struct {
	// Ref is a branch, tag or full commit hash. Empty is the repository's HEAD.
	Ref string
	// Protocol is the only one that git may use, such as https, so that no
	// redirect steps down and no "ext::" address runs a command.
	Protocol string
	// NoRedirects is for callers with a source policy, which git cannot ask.
	NoRedirects bool
	// NoLinks writes each symbolic link as a plain file.
	NoLinks bool
	// CAFile holds the certificates to trust.
	CAFile string
	// IdleTimeout is as in package gitcmd.
	IdleTimeout time.Duration
}

// Checkout fills dir, which must be empty, with the files of one commit. The
// caller decides whether the repository may be fetched.
func Checkout(ctx context.Context, dir, repository string, opts CheckoutOptions) error {
	git := gitcmd.Git{
		Remote: repository, Dir: dir, CAFile: opts.CAFile, NoRedirects: opts.NoRedirects, IdleTimeout: opts.IdleTimeout,
		Flags: []string{
			"--git-dir=.git", "--work-tree=.", "-c", "core.autocrlf=false", "-c", "core.hooksPath=" + os.DevNull,
		},
		Env: []string{"GIT_ALLOW_PROTOCOL=" + opts.Protocol, "GIT_TERMINAL_PROMPT=0"},
	}
	if opts.NoLinks {
		git.Flags = append(git.Flags, "-c", "core.symlinks=false")
	}
	ref := cmp.Or(opts.Ref, "HEAD")
	for _, args := range [][]string{
		{"init", "--quiet"},
		{"fetch", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", repository, ref},
		{"checkout", "--quiet", "--detach", "FETCH_HEAD"},
	} {
		if _, err := git.Run(ctx, nil, args...); err != nil {
			return err
		}
	}
	return nil
}
