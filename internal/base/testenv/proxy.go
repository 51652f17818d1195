package testenv

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
)

// Interceptor answers a request in a service's place, or passes it to next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy stands in front of a service on loopback, to count or spoil its traffic.
type Proxy struct {
	// Host is its address, and URL the same with http:// in front.
	Host, URL string

	mu        sync.Mutex
	requests  []string
	intercept Interceptor
}

// StartProxy starts a proxy for the service at a host or URL. It passes the Host
// header on, so signatures hold and the service's links lead back through it.
func StartProxy(t testing.TB, service string) *Proxy {
	t.Helper()
	target := &url.URL{Scheme: "http", Host: strings.TrimPrefix(service, "http://")}
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	next := &httputil.ReverseProxy{Transport: transport, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
	}}
	p := &Proxy{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.requests = append(p.requests, r.Method+" "+r.URL.RequestURI())
		intercept := p.intercept
		p.mu.Unlock()
		if intercept == nil {
			next.ServeHTTP(w, r)
		} else {
			intercept(w, r, next)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	p.URL, p.Host = server.URL, strings.TrimPrefix(server.URL, "http://")
	return p
}

// Intercept gives every later request to do. Nil lets them pass again.
func (p *Proxy) Intercept(do Interceptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = do
}

// Requests returns those since the last call, each as "METHOD /path?query".
func (p *Proxy) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}
