// Package transport makes the one HTTP client that every outgoing request uses.
// It adds what net/http leaves to its callers: the source policy on every hop,
// credentials that stay with their host, retries, rate limits and idle timeouts. What
// to ask for, and whether the bytes are right, is left to the caller.
package transport

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/trust"
)

// DefaultIdleTimeout is how long a request may go without a byte moving.
const DefaultIdleTimeout = 30 * time.Second

const (
	defaultRetries = 5

	maxPEMBytes = 16 << 20

	// A mirror run keeps 64 requests going; with fewer idle connections than
	// that, each burst would pay for new handshakes.
	idleConnsPerHost = 128
)

// Options configures a client. The zero value is a good client.
type Options struct {
	// CAFile holds PEM certificates to trust beside the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate. The key may be in CertFile.
	CertFile, KeyFile string
	// Policy is checked for every request, redirects included.
	Policy *trust.Policy
	// Auth is sent to its host alone.
	Auth Auth
	// IdleTimeout is how long a request may go without a byte moving. There is
	// no limit on a whole transfer. Zero is 30 seconds.
	IdleTimeout time.Duration
	// Retries is how often a failed request is sent again. Zero is 5; negative is never.
	Retries int
	// Base does the requests in place of a transport of our own, and then brings
	// its own TLS settings.
	Base http.RoundTripper
	// UserAgent is set on requests that have none. Empty is "bundlectl".
	UserAgent string
	// Notify, if set, is told when a host first limits our rate.
	Notify func(message string)
}

// New returns a client whose Transport holds every safeguard, so that a library
// which takes only the transport, and follows redirects itself, gets them too.
func New(opts Options) (*http.Client, error) {
	if opts.Auth.Host == "" && opts.Auth.isSet() {
		return nil, errors.New("credentials were given without the host that they are for")
	}
	own, foreign, err := baseTransports(opts)
	if err != nil {
		return nil, err
	}
	resilient := func(base http.RoundTripper) http.RoundTripper {
		watched := &watchdog{next: base, timeout: cmp.Or(opts.IdleTimeout, DefaultIdleTimeout)}
		return &retrier{
			next:    &throttle{next: watched, notify: opts.Notify},
			retries: max(cmp.Or(opts.Retries, defaultRetries), 0),
			backoff: defaultBackoff,
		}
	}
	return &http.Client{Transport: &guard{
		own:       resilient(own),
		foreign:   resilient(foreign),
		policy:    opts.Policy,
		auth:      opts.Auth,
		userAgent: cmp.Or(opts.UserAgent, "bundlectl"),
	}}, nil
}

// baseTransports returns one transport for the hosts that the user named, and
// one without the client certificate for the hosts that those redirect to.
func baseTransports(opts Options) (own, foreign http.RoundTripper, err error) {
	if opts.Base != nil {
		if opts.CAFile != "" || opts.CertFile != "" || opts.KeyFile != "" {
			return nil, nil, errors.New("certificate files cannot be combined with a custom transport: " +
				"set them on that transport")
		}
		return opts.Base, opts.Base, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if opts.CAFile != "" {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		if err := AddCertificates(config.RootCAs, opts.CAFile); err != nil {
			return nil, nil, err
		}
	}
	foreign = newBase(config)
	if opts.CertFile == "" {
		if opts.KeyFile != "" {
			return nil, nil, errors.New("a client key was given without its certificate")
		}
		return foreign, foreign, nil
	}
	if _, err := LoadKeyPair(opts.CertFile, opts.KeyFile); err != nil {
		return nil, nil, err
	}
	config = config.Clone()
	// Read at each handshake, so that a long-running reader outlives its certificate.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return LoadKeyPair(opts.CertFile, opts.KeyFile)
	}
	return newBase(config), foreign, nil
}

func newBase(config *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    30 * time.Second,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           4 * idleConnsPerHost,
		MaxIdleConnsPerHost:    idleConnsPerHost,
		IdleConnTimeout:        90 * time.Second,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: 1 << 20,
		// Without pings, retries would queue on the same dead HTTP/2 connection.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second},
	}
}

// AddCertificates adds the PEM certificates in a file to pool.
func AddCertificates(pool *x509.CertPool, file string) error {
	data, err := readPEM(file)
	if err != nil {
		return fmt.Errorf("read CA certificates: %w", err)
	}
	if !pool.AppendCertsFromPEM(data) {
		return fmt.Errorf("%s holds no PEM certificate", file)
	}
	return nil
}

// LoadKeyPair reads a certificate and its key. With no keyFile, both are in certFile.
func LoadKeyPair(certFile, keyFile string) (*tls.Certificate, error) {
	keyFile = cmp.Or(keyFile, certFile)
	cert, err := readPEM(certFile)
	if err != nil {
		return nil, fmt.Errorf("read certificate: %w", err)
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return nil, fmt.Errorf("read certificate key: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("certificate %s with key %s: %w", certFile, keyFile, err)
	}
	return &pair, nil
}

func readPEM(file string) ([]byte, error) { return document.ReadText(file, maxPEMBytes) }
