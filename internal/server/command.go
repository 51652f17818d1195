package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/pflag"

	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/flagcheck"
	"bundlectl.dev/pkg/trust"
)

const usage = `bundle-server serves a catalog's channels over HTTP, and as a read-only OCI registry.

Usage:
  bundle-server --catalog CATALOG [--listen 127.0.0.1:8080] [--config FILE]

Examples:
  bundle-server --catalog ./catalog
  bundle-server --catalog oci://registry.example/addons --trust release.pub --listen :8080
  bundle-server --config server.yaml

Flags:
`

// Main runs the bundle-server command line and returns its exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	cfg, err := parseArgs(args, stdout)
	if err != nil {
		_, _ = fmt.Fprintf(stderr, "error: %v\nSee 'bundle-server --help'.\n", err)
		return 2
	}
	if cfg == nil {
		return 0
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := Run(ctx, cfg, newLogger(cfg, stderr)); err != nil {
		_, _ = fmt.Fprintln(stderr, "error:", err)
		if errors.Is(err, trust.ErrUntrusted) {
			return 4
		}
		return 1
	}
	return 0
}

// parseArgs returns no Config where it has answered by itself, as for --help.
func parseArgs(args []string, stdout io.Writer) (*Config, error) {
	cfg := DefaultConfig()
	flags := newFlags(cfg)
	if err := cmp.Or(flags.Parse(args), flagcheck.Repeated(args, flags)); err != nil {
		return nil, err
	}
	switch {
	case flags.Changed("help"):
		_, err := io.WriteString(stdout, usage+flags.FlagUsages())
		return nil, err
	case flags.Changed("version"):
		_, err := fmt.Fprintln(stdout, "bundle-server", buildinfo.Version())
		return nil, err
	case flags.NArg() > 0:
		return nil, errors.New("bundle-server takes only flags: name the catalog with --catalog")
	}
	// An unset shell variable must not turn a check off, serve more, or drop a relocation.
	for _, name := range []string{
		"config", "channel", "image-registry", "origin", "policy", "credentials", "tls-cert", "tls-client-ca",
	} {
		if flags.Changed(name) && slices.Contains([]string{"", "[]"}, flags.Lookup(name).Value.String()) {
			return nil, fmt.Errorf("--%s is empty: fill it in, or leave it out", name)
		}
	}
	if flags.Changed("config") {
		cfg = DefaultConfig()
		if err := cfg.read(flags.Lookup("config").Value.String()); err != nil {
			return nil, err
		}
		if err := newFlags(cfg).Parse(args); err != nil { // again, so that flags win
			return nil, err
		}
	}
	cfg.fillFromEnvironment()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// newFlags takes its defaults from cfg, and sets cfg.
func newFlags(cfg *Config) *pflag.FlagSet {
	f := pflag.NewFlagSet("bundle-server", pflag.ContinueOnError)
	f.SortFlags = false
	f.SetOutput(io.Discard)
	text := func(value *string, name, help string) { f.StringVar(value, name, *value, help) }

	text(&cfg.Catalog, "catalog", "`address` of the catalog: a directory, a .tar file or a URL ($BUNDLECTL_CATALOG)")
	text(&cfg.Listen, "listen", "`HOST:PORT` to listen on")
	f.String("config", "", "ServerConfig `file`; flags override it")
	f.StringSliceVar(&cfg.Channels, "channel", cfg.Channels,
		"serve only the channel of this `name`, and nothing that it does not lead to; repeatable")
	f.Var(&cfg.Refresh, "refresh", "how often to ask for new heads (default 1s for a local catalog, else 10s)")
	f.Var(&cfg.CacheSize, "cache-size", "limit on the bundles and answers kept in memory")
	text(&cfg.ImageRegistry, "image-registry", "relocate manifests' images to `HOST/PATH`")

	f.StringArrayVar(&cfg.Trust.Keys, "trust", cfg.Trust.Keys,
		"serve only heads signed by this public `key`; repeatable ($BUNDLECTL_TRUST)")
	text(&cfg.Trust.Origin, "origin", "refuse a signed head from any origin but this `name`")
	f.Uint64Var(&cfg.Trust.MinSequence, "min-sequence", cfg.Trust.MinSequence,
		"refuse a signed head below this `sequence`")
	f.Var(&cfg.Trust.AllowExpiredFor, "allow-expired-for",
		"accept a signed head for this long past its expiry, such as 180d")
	text(&cfg.Trust.StateDir, "state-dir",
		"`directory` that keeps the highest sequences across restarts ($BUNDLECTL_STATE_DIR)")
	text(&cfg.Policy, "policy", "Policy `file` that limits hosts and binds keys to catalogs ($BUNDLECTL_POLICY)")

	text(&cfg.TLS.Cert, "tls-cert", "serve HTTPS with the certificate in this `file`")
	text(&cfg.TLS.Key, "tls-key", "`file` with that certificate's key")
	text(&cfg.TLS.ClientCA, "tls-client-ca", "require of clients a certificate from a CA in this `file`")
	text(&cfg.Credentials, "credentials", "require of clients a token or USER:PASSWORD that is a line of this `file`")

	text(&cfg.Upstream.CAFile, "upstream-ca-file",
		"`file` of CA certificates to trust for the catalog ($BUNDLECTL_CA_FILE)")
	text(&cfg.Upstream.ClientCert, "upstream-client-cert",
		"`file` with a certificate to show to the catalog ($BUNDLECTL_CLIENT_CERT)")
	text(&cfg.Upstream.ClientKey, "upstream-client-key", "`file` with that certificate's key ($BUNDLECTL_CLIENT_KEY)")
	text(&cfg.Upstream.CredentialsFile, "upstream-credentials-file",
		"`file` with a token or USER:PASSWORD for an http(s) catalog ($BUNDLECTL_CREDENTIALS holds the same)")
	f.BoolVar(&cfg.Upstream.PlainHTTP, "plain-http", cfg.Upstream.PlainHTTP,
		"speak plain HTTP to a registry that is not on loopback")
	f.Var(&cfg.Upstream.IdleTimeout, "upstream-idle-timeout",
		"how long the catalog's host may send nothing (default 30s)")

	p := &cfg.Prometheus
	text(&p.URL, "prometheus", "show the fleet on the web pages, from Prometheus, Thanos or Mimir at this `URL`")
	text(&p.TokenFile, "prometheus-token-file",
		"`file` with a bearer token for Prometheus ($BUNDLECTL_PROMETHEUS_TOKEN holds the same)")
	text(&p.CAFile, "prometheus-ca-file", "`file` of CA certificates to trust for Prometheus")
	f.StringArrayVar(&p.Headers, "prometheus-header", p.Headers,
		"`header` to send to Prometheus, such as \"X-Scope-OrgID: prod\"; repeatable")
	text(&p.ClusterLabel, "cluster-label", "the Prometheus `label` that names a cluster (default: its id)")

	f.IntVar(&cfg.MaxInFlight, "max-in-flight", cfg.MaxInFlight, "answer 503 beyond this `number` of requests at once")
	f.Var(&cfg.MaxIndexBytes, "max-index-bytes", "largest channel index or entry list to read (default 64MiB)")
	f.Var(&cfg.ShutdownDelay, "shutdown-delay",
		"how long to go on answering after SIGTERM, while a load balancer lets go")
	text(&cfg.LogLevel, "log-level", "least `level` to log: debug (every request), info, warn or error")
	text(&cfg.LogFormat, "log-format", "log `format`: text or json")
	f.Bool("version", false, "print the version")
	f.BoolP("help", "h", false, "print this help")
	for _, name := range []string{"refresh", "allow-expired-for", "shutdown-delay", "upstream-idle-timeout"} {
		f.Lookup(name).DefValue = "" // "0s" would read as a setting
	}
	return f
}

// fillFromEnvironment reads the variables that bundlectl does, for what is unset.
func (c *Config) fillFromEnvironment() {
	for name, value := range map[string]*string{
		"CATALOG": &c.Catalog, "POLICY": &c.Policy, "STATE_DIR": &c.Trust.StateDir,
		"CA_FILE": &c.Upstream.CAFile, "CLIENT_CERT": &c.Upstream.ClientCert, "CLIENT_KEY": &c.Upstream.ClientKey,
	} {
		*value = cmp.Or(*value, os.Getenv("BUNDLECTL_"+name))
	}
	c.Trust.Keys = catalog.TrustedKeys(c.Trust.Keys)
}

func newLogger(cfg *Config, w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(cfg.LogLevel)) // Config.check has read it
	opts := &slog.HandlerOptions{Level: level}
	if cfg.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}
