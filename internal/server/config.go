package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
)

// Config is a ServerConfig file. Each field also has a flag, which overrides it.
// Relative paths are taken from the file's directory.
type Config struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Catalog is the address of the catalog to serve.
	Catalog string `json:"catalog,omitempty" empty:"error"`
	// Listen is HOST:PORT. The default is 127.0.0.1:8080.
	Listen string `json:"listen,omitempty" empty:"error"`
	// Channels are the channels to serve. The default is all.
	Channels []string `json:"channels,omitempty" empty:"error"`
	// Refresh is how often the catalog is asked for new heads. The default is
	// 1s for a local catalog and 10s for any other.
	Refresh Duration `json:"refresh,omitempty"`
	// CacheSize limits the bundles and answers kept in memory. The default is 256MiB.
	CacheSize Size `json:"cacheSize,omitempty"`
	// MaxInFlight is how many requests are answered at once. The default is 10000.
	MaxInFlight int `json:"maxInFlight,omitempty"`
	// MaxIndexBytes limits a channel's index and entry lists. The default is 64MiB.
	MaxIndexBytes Size `json:"maxIndexBytes,omitempty"`
	// ImageRegistry is the HOST/PATH to which manifests' images are relocated.
	ImageRegistry string `json:"imageRegistry,omitempty" empty:"error"`
	// Policy is a Policy file.
	Policy string `json:"policy,omitempty" empty:"error"`
	// Credentials is a file with a token or USER:PASSWORD on each line, one of
	// which clients must send.
	Credentials string `json:"credentials,omitempty" empty:"error"`
	// ShutdownDelay is how long the server goes on answering, while not ready,
	// after it is told to stop.
	ShutdownDelay Duration `json:"shutdownDelay,omitempty"`
	// LogLevel is debug, info, warn or error. Debug logs every request.
	LogLevel string `json:"logLevel,omitempty"`
	// LogFormat is text or json.
	LogFormat string `json:"logFormat,omitempty"`

	Trust      Trust      `json:"trust,omitzero" empty:"error"`
	TLS        TLS        `json:"tls,omitzero" empty:"error"`
	Upstream   Upstream   `json:"upstream,omitzero"`
	Prometheus Prometheus `json:"prometheus,omitzero"`
}

// Trust says which heads the server accepts.
type Trust struct {
	// Keys are public keys, as paths or PEM. A head must be signed by one.
	Keys []string `json:"keys,omitempty" empty:"error"`
	// Origin, if set, is the only origin accepted.
	Origin string `json:"origin,omitempty" empty:"error"`
	// MinSequence is the lowest sequence accepted, in every channel.
	MinSequence uint64 `json:"minSequence,omitempty" empty:"error"`
	// AllowExpiredFor is how long past its expiry a head is still accepted.
	AllowExpiredFor Duration `json:"allowExpiredFor,omitempty"`
	// StateDir is where the highest sequences are kept across restarts. The
	// default is that of bundlectl, if it can be written.
	StateDir string `json:"stateDir,omitempty" empty:"error"`
}

// TLS names the PEM files with which the server listens.
type TLS struct {
	// Cert is the certificate chain.
	Cert string `json:"cert,omitempty" empty:"error"`
	// Key is its private key, unless that is in Cert.
	Key string `json:"key,omitempty" empty:"error"`
	// ClientCA holds the authorities whose certificate clients must show.
	ClientCA string `json:"clientCA,omitempty" empty:"error"`
}

// Upstream says how the server reaches its catalog.
type Upstream struct {
	// CAFile holds certificates to trust beside the system's.
	CAFile string `json:"caFile,omitempty"`
	// ClientCert is a certificate to show to the catalog.
	ClientCert string `json:"clientCert,omitempty"`
	// ClientKey is that certificate's key.
	ClientKey string `json:"clientKey,omitempty"`
	// CredentialsFile holds a token or USER:PASSWORD for an http(s) catalog.
	CredentialsFile string `json:"credentialsFile,omitempty"`
	// PlainHTTP speaks HTTP to a registry that is not on loopback.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// IdleTimeout is how long the catalog's host may send nothing. The default is 30s.
	IdleTimeout Duration `json:"idleTimeout,omitempty"`
}

// DefaultConfig returns the settings of a server that is given only a catalog.
func DefaultConfig() *Config {
	return &Config{
		Listen: "127.0.0.1:8080", CacheSize: 256 << 20, MaxInFlight: 10000, LogLevel: "info", LogFormat: "text",
	}
}

// read lays a file's settings over c.
func (c *Config) read(file string) error {
	source, err := document.ReadFile(file, "ServerConfig", c)
	if err != nil {
		return err
	}
	paths := []*string{
		&c.Catalog, &c.Policy, &c.Credentials, &c.Trust.StateDir, &c.TLS.Cert, &c.TLS.Key, &c.TLS.ClientCA,
		&c.Upstream.CAFile, &c.Upstream.ClientCert, &c.Upstream.ClientKey, &c.Upstream.CredentialsFile,
		&c.Prometheus.TokenFile, &c.Prometheus.CAFile,
	}
	for i := range c.Trust.Keys {
		paths = append(paths, &c.Trust.Keys[i])
	}
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) && !strings.Contains(*path, "://") &&
			!strings.Contains(*path, "-----BEGIN") {
			*path = filepath.Join(filepath.Dir(file), *path)
		}
	}
	if field, err := c.checkValues(); err != nil {
		return source.Errorf(field, "%w", err)
	}
	return nil
}

// checkValues returns the first field that is wrong on its own.
func (c *Config) checkValues() (field string, err error) {
	if _, _, err := net.SplitHostPort(c.Listen); err != nil {
		return "listen", fmt.Errorf("cannot listen on %q: write HOST:PORT, or :PORT for every interface", c.Listen)
	}
	for i, name := range c.Channels {
		if err := channel.CheckName(name); err != nil {
			return fmt.Sprintf("channels[%d]", i), err
		}
	}
	switch {
	case c.Refresh != 0 && time.Duration(c.Refresh) < 10*time.Millisecond:
		return "refresh", fmt.Errorf("a refresh every %s is too often: the least is 10ms", c.Refresh)
	case c.CacheSize < 1<<20:
		return "cacheSize", fmt.Errorf("a cache of %s bytes is too small: the least is 1MiB", c.CacheSize)
	case c.MaxInFlight < 1:
		return "maxInFlight", fmt.Errorf("the limit on requests in flight is %d, and must be at least 1", c.MaxInFlight)
	case new(slog.Level).UnmarshalText([]byte(c.LogLevel)) != nil:
		return "logLevel", fmt.Errorf("unknown log level %q: use debug, info, warn or error", c.LogLevel)
	case c.LogFormat != "text" && c.LogFormat != "json":
		return "logFormat", fmt.Errorf("unknown log format %q: use text or json", c.LogFormat)
	}
	return "imageRegistry", c.viewOptions().Check()
}

func (c *Config) check() error {
	switch {
	case c.Catalog == "":
		return errors.New("no catalog: pass --catalog, set BUNDLECTL_CATALOG, or name one in the --config file")
	case c.TLS.Cert == "" && (c.TLS.Key != "" || c.TLS.ClientCA != ""):
		return errors.New("a TLS key or client CA needs the server's certificate too: pass --tls-cert")
	}
	_, err := c.checkValues()
	return err
}

func (c *Config) viewOptions() routes.Options { return routes.Options{ImageRegistry: c.ImageRegistry} }

func (c *Config) refreshInterval() time.Duration {
	switch {
	case c.Refresh != 0:
		return time.Duration(c.Refresh)
	case strings.Contains(c.Catalog, "://") && !strings.HasPrefix(c.Catalog, "file://"):
		return 10 * time.Second
	}
	return time.Second
}
