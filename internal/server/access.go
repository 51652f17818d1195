package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/server/web"
)

// access decides who may ask. Its files are read again when they change.
type access struct {
	tls         *watched[tls.Config]  // nil without TLS
	credentials *watched[credentials] // nil if none are required
	needsCert   bool
}

func newAccess(cfg *Config) (*access, error) {
	a := &access{needsCert: cfg.TLS.ClientCA != ""}
	var err error
	if cfg.TLS.Cert != "" {
		if a.tls, err = watch(cfg.TLS.load, cfg.TLS.Cert, cfg.TLS.Key, cfg.TLS.ClientCA); err != nil {
			return nil, err
		}
	}
	if file := cfg.Credentials; file != "" {
		if a.credentials, err = watch(func() (*credentials, error) { return loadCredentials(file) }, file); err != nil {
			return nil, err
		}
		// Only at the start: later, removing the last one must still revoke it.
		if len(*a.credentials.value.Load()) == 0 {
			return nil, fmt.Errorf("%s holds no credentials: write a token or USER:PASSWORD on each line", file)
		}
	}
	return a, nil
}

func (t TLS) load() (*tls.Config, error) {
	pair, err := transport.LoadKeyPair(t.Cert, t.Key)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{*pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
	}
	if t.ClientCA == "" {
		return config, nil
	}
	// The kubelet's probes have no certificate, so check refuses its absence.
	config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, x509.NewCertPool()
	config.SessionTicketsDisabled = true // a ticket would outlive the removal of its CA
	return config, transport.AddCertificates(config.ClientCAs, t.ClientCA)
}

func (a *access) tlsConfig() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return a.tls.value.Load(), nil
	}}
}

// restricted reports whether answers must be kept out of shared caches.
func (a *access) restricted() bool { return a.needsCert || a.credentials != nil }

func (a *access) check(r *http.Request) error {
	if a.needsCert && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0) {
		return httpError(http.StatusForbidden, "this server requires a client certificate")
	}
	if a.credentials != nil && !a.credentials.value.Load().admit(r) {
		return httpError(http.StatusUnauthorized,
			"this server requires a valid bearer token, or a user name and password")
	}
	return nil
}

// authOf says with what a request was let in, for the commands on a page.
func (a *access) authOf(r *http.Request) web.Auth {
	auth := web.Auth{Certificate: a.needsCert}
	if a.credentials != nil {
		user, password, _ := r.BasicAuth()
		auth.Password = a.credentials.value.Load().has(user + ":" + password)
		auth.Token = !auth.Password
	}
	return auth
}

func (a *access) reload(log *slog.Logger) {
	report := func(what string, reload func() (bool, error)) {
		if changed, err := reload(); err != nil {
			log.Error("keeping the previous "+what, "error", err)
		} else if changed {
			log.Info("reloaded " + what)
		}
	}
	if a.tls != nil {
		report("TLS files", a.tls.reload)
	}
	if a.credentials != nil {
		report("credentials", a.credentials.reload)
	}
}
