package cli

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/trust"
)

func init() {
	addHint(transport.ErrIdle, "If the host is only slow to answer, raise --idle-timeout.")
	addHint(registry.ErrPlainHTTP, "Pass --plain-http if that is what you expect.")
	addHint(registry.ErrUnknownCA, "Pass --ca-file with its CA's certificate.")
}

// network holds the global flags that say how catalogs and sources are reached.
type network struct {
	policyFile, caFile, certFile, keyFile, credentialsFile string
	idleTimeout                                            string
	plainHTTP                                              bool
	maxIndexBytes                                          int64

	// standardTypes follows the flag of the commands that pack.
	standardTypes bool
	notify        func(message string)
	loaded        *catalog.Options
}

func (a *app) addNetworkFlags(f *pflag.FlagSet) {
	n := &a.network
	var printing sync.Mutex
	n.notify = func(message string) {
		printing.Lock()
		defer printing.Unlock()
		a.notef("%s", message)
	}
	f.StringVar(&n.policyFile, "policy", "",
		"Policy `file` that limits sources and binds keys to catalogs ($BUNDLECTL_POLICY)")
	f.StringVar(&n.caFile, "ca-file", "", "`file` of CA certificates to trust as well ($BUNDLECTL_CA_FILE)")
	f.StringVar(&n.certFile, "client-cert", "", "`file` with a TLS client certificate ($BUNDLECTL_CLIENT_CERT)")
	f.StringVar(&n.keyFile, "client-key", "", "`file` with that certificate's key ($BUNDLECTL_CLIENT_KEY)")
	f.StringVar(&n.credentialsFile, "credentials-file", "",
		"`file` with a token or USER:PASSWORD for an http(s) catalog ($BUNDLECTL_CREDENTIALS holds the same)")
	f.BoolVar(&n.plainHTTP, "plain-http", false, "speak plain HTTP to registries that are not on loopback")
	f.StringVar(&n.idleTimeout, "idle-timeout", "",
		"give up on a host that sends nothing for this `duration` (default 30s; $BUNDLECTL_IDLE_TIMEOUT)")
	f.Int64Var(&n.maxIndexBytes, "max-index-bytes", 0, "largest channel index or entry list to read (default 64 MiB)")
}

// catalogOptions returns the settings for reading; set Use to write.
func (n *network) catalogOptions() (catalog.Options, error) {
	if n.loaded != nil {
		return *n.loaded, nil
	}
	opts := catalog.Options{
		CAFile:    flagOrEnv(n.caFile, "CA_FILE"),
		CertFile:  flagOrEnv(n.certFile, "CLIENT_CERT"),
		KeyFile:   flagOrEnv(n.keyFile, "CLIENT_KEY"),
		PlainHTTP: n.plainHTTP,
		Notify:    n.notify,
	}
	var err error
	if text := flagOrEnv(n.idleTimeout, "IDLE_TIMEOUT"); text != "" {
		opts.IdleTimeout, err = time.ParseDuration(text)
		if err != nil || opts.IdleTimeout <= 0 {
			return opts, usagef("--idle-timeout is %q: want a duration such as 90s or 10m", text)
		}
	}
	if file := flagOrEnv(n.policyFile, "POLICY"); file != "" {
		if opts.Policy, err = trust.LoadPolicy(file); err != nil {
			return opts, err
		}
	}
	if err := opts.LoadCredentials(n.credentialsFile); err != nil {
		return opts, err
	}
	n.loaded = &opts
	return opts, nil
}

// httpClient returns a client for sources, with no credentials, and the policy
// that it follows.
func (n *network) httpClient() (*http.Client, *trust.Policy, error) {
	opts, err := n.catalogOptions()
	if err != nil {
		return nil, nil, err
	}
	client, err := opts.HTTP("")
	return client, opts.Policy, err
}

// optionsFor is catalogOptions, once the address has been checked.
func (n *network) optionsFor(address string) (catalog.Options, error) {
	if lacksScheme(address) {
		address = address[strings.LastIndex(address, "@")+1:] // no password
		return catalog.Options{}, usagef("%s is neither a directory nor a URL: start it with oci:// for a registry, "+
			"s3://, "+
			"gs:// or https://, or with ./ for a new directory", address)
	}
	return n.catalogOptions()
}

// openCatalog opens the catalog at address. The caller closes it.
func (n *network) openCatalog(ctx context.Context, address string, use catalog.Use) (store.Store, error) {
	opts, err := n.optionsFor(address)
	if err != nil {
		return nil, err
	}
	opts.Use, opts.StandardTypes = use, n.standardTypes
	return catalog.Open(ctx, address, opts)
}

// lacksScheme catches registry.example/addons, as docker would take it, and
// oci:/host. A write would otherwise succeed, into a new local directory.
func lacksScheme(address string) bool {
	first, _, below := strings.Cut(filepath.ToSlash(address), "/")
	if strings.Contains(address, "://") || filepath.VolumeName(address) != "" || strings.HasPrefix(first, ".") {
		return false
	}
	if _, err := os.Lstat(first); err == nil {
		return false
	}
	if !below { // site.tar and addons.v2 are files' names
		return hostAndPort.MatchString(first)
	}
	return first == "localhost" || strings.ContainsAny(first, ".:")
}

var hostAndPort = regexp.MustCompile(`^[A-Za-z0-9.-]+:[0-9]+$`)

func flagOrEnv(flag, name string) string { return cmp.Or(flag, os.Getenv("BUNDLECTL_"+name)) }
