package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/trust"
)

func newClient(t *testing.T, opts Options) *http.Client {
	t.Helper()
	client, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s
}

func serveTLS(t *testing.T, ca *testenv.CA, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	pair, err := LoadKeyPair(ca.Issue(t, "server"))
	if err != nil {
		t.Fatal(err)
	}
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{*pair}, ClientAuth: tls.RequestClientCert}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func get(client *http.Client, url string) (string, error) {
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = errors.New(resp.Status)
	}
	return string(body), err
}

// echoOrRedirect follows ?to=, or else tells which credentials came.
func echoOrRedirect(w http.ResponseWriter, r *http.Request) {
	if to, found := strings.CutPrefix(r.URL.RawQuery, "to="); found {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	fmt.Fprint(w, r.Header.Get("Authorization"))
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		fmt.Fprint(w, " and ", r.TLS.PeerCertificates[0].Subject.CommonName)
	}
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	ca := testenv.NewCA(t)
	home, other := serveTLS(t, ca, echoOrRedirect), serveTLS(t, ca, echoOrRedirect)
	cert, key := ca.Issue(t, "alice")
	client := newClient(t, Options{CAFile: ca.File, CertFile: cert, KeyFile: key, Auth: Auth{Host: home.Listener.Addr().String(), Token: "t"}})
	for url, want := range map[string]string{
		home.URL:                      "Bearer t and alice",
		home.URL + "?to=/moved":       "Bearer t and alice",
		home.URL + "?to=" + other.URL: "",
		other.URL:                     " and alice",
		home.URL + "?to=" + other.URL + "?to=" + home.URL: "",
		// net/http alone would send these on to another port.
		strings.Replace(home.URL, "//", "//u:p@", 1) + "?to=" + other.URL: "",
	} {
		if got, err := get(client, url); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", url, got, err, want)
		}
	}

	req, _ := http.NewRequest(http.MethodGet, home.URL+"?to="+other.URL, nil)
	req.Header.Set("Authorization", "Bearer the caller's own")
	resp, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, _ := io.ReadAll(resp.Body); len(got) > 0 {
		t.Errorf("the other host got %q", got)
	}
}

func TestRedirectsAreHeldToThePolicy(t *testing.T) {
	var reached atomic.Bool
	plain := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	ca := testenv.NewCA(t)
	secure := serveTLS(t, ca, echoOrRedirect)
	denying := &trust.Policy{Denied: trust.Sources{Hosts: []string{plain.Listener.Addr().String()}}}
	for url, c := range map[string]struct {
		policy *trust.Policy
		want   string
	}{
		secure.URL + "?to=" + plain.URL:                   {nil, "steps down"},
		secure.URL + "?to=file:///manifest.yaml":          {nil, "local path"},
		serve(t, echoOrRedirect).URL + "?to=" + plain.URL: {denying, "deny.hosts"},
		plain.URL: {denying, "deny.hosts"},
	} {
		_, err := get(newClient(t, Options{CAFile: ca.File, Policy: c.policy}), url)
		if !errors.Is(err, trust.ErrUntrusted) || !strings.Contains(err.Error(), c.want) || reached.Load() {
			t.Errorf("%s: got %v, want %q; reached: %v", url, err, c.want, reached.Load())
		}
	}
}

func TestAnUnknownAuthorityIsRefusedAtOnce(t *testing.T) {
	client := newClient(t, Options{CAFile: testenv.NewCA(t).File})
	client.Transport.(*guard).own.(*retrier).backoff.Delay = time.Hour // a retry would never end
	_, err := get(client, serveTLS(t, testenv.NewCA(t), echoOrRedirect).URL)
	if !errors.As(err, &x509.UnknownAuthorityError{}) {
		t.Errorf("got %v", err)
	}
}

func TestBadOptions(t *testing.T) {
	ca := testenv.NewCA(t)
	cert, key := ca.Issue(t, "a")
	_, otherKey := ca.Issue(t, "b")
	for want, opts := range map[string]Options{
		"no PEM certificate":      {CAFile: key},
		"without its certificate": {KeyFile: key},
		"does not match":          {CertFile: cert, KeyFile: otherKey},
		"without the host":        {Auth: Auth{Token: "t"}},
		"custom transport":        {CAFile: ca.File, Base: http.DefaultTransport},
	} {
		if _, err := New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
