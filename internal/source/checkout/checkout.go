// Package checkout fetches one commit of a git repository into a directory. It
// runs the user's git, so that their credentials and proxies work. Whether the
// repository may be fetched, and what in it may be read, is left to the caller.
package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Options say how to fetch.
type Options struct {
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
}

// Git fills dir, which must be empty, with the files of one commit.
func Git(ctx context.Context, dir, repository string, opts Options) error {
	settings := []string{"--git-dir=.git", "--work-tree=.", "-c", "core.autocrlf=false", "-c", "core.hooksPath=" + os.DevNull}
	for setting, wanted := range map[string]bool{
		"http.followRedirects=false": opts.NoRedirects, "core.symlinks=false": opts.NoLinks, "http.sslCAInfo=" + opts.CAFile: opts.CAFile != "",
	} {
		if wanted {
			settings = append(settings, "-c", setting)
		}
	}
	// Inside a git hook, these name the user's own repository.
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_SHALLOW_FILE"}, name)
	})
	env = append(env, "GIT_ALLOW_PROTOCOL="+opts.Protocol, "GIT_TERMINAL_PROMPT=0")
	for _, args := range [][]string{
		{"init", "--quiet"},
		{"fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", repository, cmp.Or(opts.Ref, "HEAD")},
		{"checkout", "--quiet", "--detach", "FETCH_HEAD"},
	} {
		cmd := exec.CommandContext(ctx, "git", slices.Concat(settings, args)...)
		cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second // ssh may outlive git
		switch out, err := cmd.CombinedOutput(); {
		case err == nil, errors.Is(err, exec.ErrWaitDelay):
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, exec.ErrNotFound):
			return errors.New("git is not installed here: install it, or push the add-on to a catalog")
		default:
			said := cmp.Or(strings.TrimSpace(string(out)), err.Error())
			if u, err := url.Parse(repository); err == nil && u.User != nil {
				said = strings.ReplaceAll(said, u.User.String()+"@", "")
			}
			return fmt.Errorf("git %s: %.2000s", args[0], said)
		}
	}
	return nil
}
