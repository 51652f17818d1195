package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitNothingFits = 3
	exitUntrusted   = 4
)

// usageError is a command line that makes no sense, whatever the catalog holds.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// failure is an error from a command that ran. Any other came from cobra's
// reading of the command line.
type failure struct{ error }

func (e failure) Unwrap() error { return e.error }

func markFailures(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := run(cmd, args); err != nil {
				return failure{err}
			}
			return nil
		}
	}
	for _, sub := range cmd.Commands() {
		markFailures(sub)
	}
}

// reportError is the one place that turns errors into exit statuses.
func reportError(stderr io.Writer, cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) && cmd.Context().Err() != nil {
		err = failure{errors.New("interrupted")}
	}
	if errors.Is(err, cluster.ErrNone) {
		err = fmt.Errorf("%w, or use --kubeconfig", err)
	}
	_, _ = fmt.Fprintln(stderr, "error:", printable(withHints(err)))
	switch {
	case errors.Is(err, bundle.ErrIntegrity), errors.Is(err, trust.ErrUntrusted):
		return exitUntrusted
	case errors.Is(err, channel.ErrNothingFits):
		return exitNothingFits
	case errors.As(err, new(usageError)), errors.Is(err, cluster.ErrNone), !errors.As(err, new(failure)):
		_, _ = fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}
