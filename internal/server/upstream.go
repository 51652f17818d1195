package server

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"time"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/pkg/trust"
)

func (c *Config) catalogOptions() (catalog.Options, error) {
	up := c.Upstream
	opts := catalog.Options{
		CAFile: up.CAFile, CertFile: up.ClientCert, KeyFile: up.ClientKey, PlainHTTP: up.PlainHTTP,
		IdleTimeout: time.Duration(up.IdleTimeout),
		Retries:     2, // a client is waiting, or else the next refresh asks again
	}
	var err error
	if c.Policy != "" {
		if opts.Policy, err = trust.LoadPolicy(c.Policy); err != nil {
			return opts, err
		}
	}
	err = opts.LoadCredentials(up.CredentialsFile)
	return opts, err
}

// verifier returns nil where no key is trusted.
func (c *Config) verifier(policy *trust.Policy, log *slog.Logger) (*trust.Verifier, error) {
	t := c.Trust
	v, err := trust.NewVerifier(policy, c.Catalog, trust.Settings{
		Keys:   trust.KeyFiles(t.Keys...),
		Origin: t.Origin, MinSequence: t.MinSequence, AllowExpiredFor: time.Duration(t.AllowExpiredFor),
	})
	if errors.Is(err, trust.ErrNoKeys) {
		return nil, errors.New("--origin, --min-sequence and --allow-expired-for apply to signed channels: " +
			"pass --trust too")
	}
	if v == nil {
		return nil, err
	}
	v.AllowExpiredFor = math.MaxInt64 // expiry is checked for each request
	switch dir, err := writableStateDir(t.StateDir); {
	case err == nil:
		v.Memory = trust.FileMemory(dir)
	case t.StateDir != "":
		return nil, fmt.Errorf("the state directory: %w", err)
	default:
		log.Warn("sequences are remembered only until the server stops; set --state-dir to keep them", "error", err)
	}
	return v, nil
}

func writableStateDir(dir string) (_ string, err error) {
	if dir == "" {
		if dir, err = trust.DefaultStateDir(); err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	probe, err := os.MkdirTemp(dir, "probe")
	if err != nil {
		return "", err
	}
	return dir, os.Remove(probe)
}
