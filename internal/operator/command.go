package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/internal/cluster"
	"bundlectl.dev/internal/flagcheck"
	"bundlectl.dev/pkg/trust"
)

// failure is an error from an operator that started. Any other is bad usage.
type failure struct{ error }

// NewCommand returns the bundle-operator command line.
func NewCommand() *cobra.Command {
	var (
		opts   Options
		target cluster.Options
		policy string
	)
	run := func(cmd *cobra.Command) (err error) {
		if policy != "" {
			if opts.Network.Policy, err = trust.LoadPolicy(policy); err != nil {
				return err
			}
		}
		config, err := cluster.Config(target)
		if err != nil {
			return err
		}
		opts.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		return Run(cmd.Context(), config, opts)
	}
	cmd := &cobra.Command{
		Use:           "bundle-operator",
		Short:         "Keep a cluster's Addons installed, up to date and healthy",
		Example:       "  bundle-operator --kubeconfig ~/.kube/config",
		Version:       buildinfo.Version(),
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Resync < 100*time.Millisecond {
				return errors.New("--resync must be at least 100ms")
			}
			if err := run(cmd); err != nil {
				return failure{err}
			}
			return nil
		},
	}
	f := cmd.Flags()
	f.StringVar(&target.Kubeconfig, "kubeconfig", "",
		"kubeconfig `file` (default: $KUBECONFIG, or the cluster that it runs in)")
	f.StringVar(&target.Context, "context", "", "`name` of the kubeconfig context")
	f.StringVar(&opts.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "bundlectl-system"),
		"`namespace` of the Secrets that Addons name, and of the leader's Lease ($POD_NAMESPACE)")
	f.StringVar(&opts.MetricsAddress, "metrics-listen", "127.0.0.1:9780", "`address` for /metrics, or empty for none")
	f.StringVar(&opts.ProbeAddress, "probe-listen", "127.0.0.1:9781",
		"`address` for /healthz and /readyz, or empty for none")
	f.DurationVar(&opts.Resync, "resync", time.Minute,
		"the longest `time` between two checks of an add-on and of the cluster's version")
	f.StringVar(&policy, "policy", os.Getenv("BUNDLECTL_POLICY"),
		"Policy `file` that limits sources and binds keys to catalogs ($BUNDLECTL_POLICY)")
	f.StringVar(&opts.Network.CAFile, "ca-file", os.Getenv("BUNDLECTL_CA_FILE"),
		"`file` of CA certificates to trust as well ($BUNDLECTL_CA_FILE)")
	f.DurationVar(&opts.Network.IdleTimeout, "idle-timeout", transport.DefaultIdleTimeout,
		"give up on a catalog's host that sends nothing for this `time`")
	return cmd
}

// Main runs the operator until a signal stops it, and returns its exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // it is idle most of the time, and runs in every cluster
	}
	cmd := NewCommand()
	cmd.SetArgs(args)
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	err := flagcheck.Repeated(args, cmd.Flags())
	if err == nil {
		err = cmd.ExecuteContext(ctx)
	}
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "error:", err)
	if errors.As(err, new(failure)) {
		return 1
	}
	return 2
}
