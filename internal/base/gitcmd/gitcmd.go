// Package gitcmd runs the user's own git, so that their credentials and proxies work.
package gitcmd

import (
	"bytes"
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
	cmd := g.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return strings.TrimSuffix(stdout.String(), "\n"), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("it needs the git program, which is not on PATH")
	case stderr.Len() == 0:
		return "", fmt.Errorf("git %s: %w", args[0], err)
	}
	return "", fmt.Errorf("git %s: %.2000s", args[0], g.redact(strings.TrimSpace(stderr.String())))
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
