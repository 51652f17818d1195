// Package prometheus reads a fleet from the metrics that its operators send to
// Prometheus, or to anything with its query API, such as Thanos or Mimir.
package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/transport"
)

// The defaults of [Options].
const (
	DefaultStaleAfter  = 10 * time.Minute
	DefaultForgetAfter = 24 * time.Hour
)

const maxTokenBytes = 1 << 20

// Options say how to reach Prometheus, and how to read it.
type Options struct {
	// URL is the address below which /api/v1 lies. It may hold a user and a password.
	URL string
	// TokenFile holds a bearer token. Without one, $BUNDLECTL_PROMETHEUS_TOKEN may.
	TokenFile string
	CAFile    string
	// Headers are sent too, each as "Name: value", such as a tenant's X-Scope-OrgID.
	Headers []string
	// ClusterLabel is a label whose value names a cluster for people.
	ClusterLabel string
	// StaleAfter is the age from which an operator's report counts as unknown.
	StaleAfter time.Duration
	// ForgetAfter is how long a cluster that sends nothing stays in the fleet, as unknown.
	ForgetAfter time.Duration
}

// Source is a fleet.Source.
type Source struct {
	api                     v1.API
	address                 string
	nameLabel               model.LabelName
	staleAfter, forgetAfter time.Duration
}

// New checks the options. It sends no request.
func New(opts Options) (*Source, error) {
	s := &Source{
		address:     transport.Redact(opts.URL),
		nameLabel:   model.LabelName(cmp.Or(opts.ClusterLabel, string(idLabel))),
		staleAfter:  cmp.Or(opts.StaleAfter, DefaultStaleAfter),
		forgetAfter: cmp.Or(opts.ForgetAfter, DefaultForgetAfter),
	}
	address, err := url.Parse(opts.URL)
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil, fmt.Errorf("%q is not an http(s) address of Prometheus, such as https://prometheus.example", s.address)
	}
	if !model.LegacyValidation.IsValidLabelName(string(s.nameLabel)) {
		return nil, fmt.Errorf("%q is not the name of a Prometheus label", s.nameLabel)
	}
	if s.staleAfter < 0 || s.forgetAfter < s.staleAfter {
		return nil, fmt.Errorf("a cluster cannot be stale after %s and forgotten after %s", s.staleAfter, s.forgetAfter)
	}
	headers, err := parseHeaders(opts.Headers)
	if err != nil {
		return nil, err
	}
	token, err := readToken(opts.TokenFile)
	if err != nil {
		return nil, err
	}
	auth := transport.Auth{Host: address.Host, Token: token, Username: address.User.Username()}
	auth.Password, _ = address.User.Password()
	address.User = nil
	httpClient, err := transport.New(transport.Options{CAFile: opts.CAFile, Auth: auth})
	if err != nil {
		return nil, err
	}
	httpClient.Transport = withHeaders{httpClient.Transport, address.Host, headers}
	client, err := api.NewClient(api.Config{Address: address.String(), Client: httpClient})
	if err != nil {
		return nil, err
	}
	s.api = v1.NewAPI(client)
	return s, nil
}

func readToken(file string) (string, error) {
	if file == "" {
		return strings.TrimSpace(os.Getenv("BUNDLECTL_PROMETHEUS_TOKEN")), nil
	}
	data, err := document.ReadText(file, maxTokenBytes)
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(data))
	if len(words) != 1 {
		return "", fmt.Errorf("%s must hold one token, and nothing else", file)
	}
	return words[0], nil
}

// parseHeaders quotes no line in its error, since a value may be a secret.
func parseHeaders(lines []string) (http.Header, error) {
	headers := http.Header{}
	for i, line := range lines {
		name, value, found := strings.Cut(line, ":")
		if !found || name == "" || strings.ContainsAny(name, " \t") || strings.ContainsAny(line, "\r\n") {
			return nil, fmt.Errorf(`header %d for Prometheus is not of the form "Name: value"`, i+1)
		}
		headers.Add(name, strings.TrimSpace(value))
	}
	return headers, nil
}

// withHeaders adds headers for one host, so that they follow no redirect to another.
type withHeaders struct {
	next    http.RoundTripper
	host    string
	headers http.Header
}

func (w withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host == w.host {
		r = r.Clone(r.Context())
		for name, values := range w.headers {
			r.Header[name] = values
		}
	}
	return w.next.RoundTrip(r)
}

func (s *Source) query(ctx context.Context, at time.Time, format string, args ...any) (model.Vector, error) {
	value, warnings, _, err := s.api.Query(ctx, fmt.Sprintf(format, args...), at)
	if err := s.check(warnings, err); err != nil {
		return nil, err
	}
	vector, ok := value.(model.Vector)
	if !ok {
		return nil, fmt.Errorf("ask Prometheus at %s: the answer is no list of series", s.address)
	}
	return vector, nil
}

// check takes a warning for a failure. That is how Thanos and Mimir mark a
// partial answer, which would leave clusters out without a word.
func (s *Source) check(warnings v1.Warnings, err error) error {
	if err == nil && len(warnings) > 0 {
		err = fmt.Errorf("the answer may be incomplete: %s", strings.Join(warnings, "; "))
	}
	if err != nil {
		return fmt.Errorf("ask Prometheus at %s: %w", s.address, err)
	}
	return nil
}
