// Package gitcmd runs the user's own git, so that their credentials and proxies work.
package gitcmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"bundlectl.dev/internal/base/transport"
)

// Git holds the settings for every command on one repository.
type Git struct {
	// Remote is the repository's address. Errors never show a login in it.
	Remote string
	// Dir is the directory in which git runs.
	Dir string
	// Flags go before the name of each command, and Env is added to its environment.
	Flags, Env []string
	// CAFile replaces the certificates that git trusts.
	CAFile string
	// NoRedirects keeps git at the host that a policy has allowed.
	NoRedirects bool
	// IdleTimeout is how long the remote may be silent. Zero is the default of package transport.
	IdleTimeout time.Duration
}

// hookVariables point git at the repository of a hook or script that runs us.
var hookVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE",
	"GIT_SHALLOW_FILE",
}

// Command prepares a git command, for a caller that streams its input or output.
func (g Git) Command(ctx context.Context, args ...string) *exec.Cmd {
	flags := []string{"-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"}
	if g.CAFile != "" {
		flags = append(flags, "-c", "http.sslCAInfo="+g.CAFile)
	}
	if g.NoRedirects {
		flags = append(flags, "-c", "http.followRedirects=false")
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(hookVariables, name)
	})
	cmd := exec.CommandContext(ctx, "git", slices.Concat(flags, g.Flags, args)...)
	cmd.Dir = g.Dir
	cmd.Env = append(env, g.Env...)
	cmd.WaitDelay = time.Second // ssh may outlive a git that was killed
	return cmd
}

// Run returns what a git command printed, or an error in git's own words.
func (g Git) Run(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	var out, errOut io.Writer = &stdout, &stderr
	if reportsProgress, usesNetwork := networkCommands[args[0]]; usesNetwork {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		timeout := cmp.Or(g.IdleTimeout, transport.DefaultIdleTimeout)
		idle := fmt.Errorf("%w: git %s made no progress for %s", transport.ErrIdle, args[0], timeout)
		timer := time.AfterFunc(timeout, func() { cancel(idle) })
		defer timer.Stop()
		out, errOut = activity{out, timer, timeout}, activity{errOut, timer, timeout}
		// Only a pack that is kept whole reports progress, and git's HTTP helper outlives a killed git.
		g.Flags = append(slices.Clone(g.Flags), "-c", "fetch.unpackLimit=1",
			"-c", "http.lowSpeedLimit=1", "-c", fmt.Sprint("http.lowSpeedTime=", int(timeout.Seconds())+2))
		if reportsProgress {
			args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--quiet" })
			args = slices.Insert(args, 1, "--progress")
		}
	}
	cmd := g.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, out, errOut
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return strings.TrimSuffix(stdout.String(), "\n"), nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("it needs the git program, which is not on PATH")
	case stderr.Len() == 0:
		return "", fmt.Errorf("git %s: %w", args[0], err)
	}
	return "", fmt.Errorf("git %s: %.2000s", args[0], g.redact(withoutProgress(stderr.String())))
}

func (g Git) redact(text string) string {
	u, err := url.Parse(g.Remote)
	if err != nil || u.User == nil {
		return text
	}
	password, _ := u.User.Password()
	if password != "" || u.Scheme != "ssh" { // outside ssh, a user name alone is often a token
		text = strings.ReplaceAll(text, u.User.String()+"@", "")
	}
	return strings.ReplaceAll(text, password, "")
}
