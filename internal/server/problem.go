package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/channel"
)

// The problem types that a program may want to tell from the status alone.
const (
	typeNothingFits = "urn:bundlectl:problem:nothing-fits"
	typeNotMirrored = "urn:bundlectl:problem:not-mirrored"
)

// problem is an error as RFC 9457 gives it to clients.
type problem struct {
	Type    string   `json:"type,omitempty"`
	Title   string   `json:"title"`
	Status  int      `json:"status"`
	Detail  string   `json:"detail"`
	Reasons []string `json:"reasons,omitempty"`
	Hints   []string `json:"hints,omitempty"`

	// code is its name in the registry's protocol, if the status does not say.
	code string
}

func (p *problem) Error() string { return p.Detail }

func refuse(status int, format string, args ...any) *problem {
	return &problem{Status: status, Title: http.StatusText(status), Detail: fmt.Sprintf(format, args...)}
}

func (p *problem) typed(problemType string) *problem {
	p.Type = problemType
	return p
}

// problemOf is the one place that turns errors into statuses. The catalog's own
// errors hold its address and paths, so those go to the log alone.
func problemOf(err error) (p *problem, ours bool) {
	if p, ok := errors.AsType[*problem](err); ok {
		return p, false
	}
	if noFit, ok := errors.AsType[*channel.NoFitError](err); ok {
		why := noFit.Explain()
		p = refuse(http.StatusNotFound, "%s", why.Summary).typed(typeNothingFits)
		p.Reasons, p.Hints = why.Reasons, why.Hints
		return p, false
	}
	switch {
	case errors.Is(err, routes.ErrMalformed):
		return refuse(http.StatusBadRequest, "%v", err), false
	case errors.Is(err, channel.ErrNothingFits):
		return refuse(http.StatusNotFound, "%v", err).typed(typeNothingFits), false
	case isNotMirrored(err):
		return refuse(http.StatusNotFound, "%v", err).typed(typeNotMirrored), false
	case isDamage(err):
		return refuse(http.StatusBadGateway, "the catalog's copy is missing or does not match its digest: run \"bundlectl verify\" on the catalog").typed(layout.IntegrityProblem), true
	}
	return refuse(http.StatusServiceUnavailable, "the catalog cannot be read at present: the server's log says why"), true
}

// statusClientGone counts requests whose client hung up, as nginx does.
const statusClientGone = 499

func (s *Server) fail(x *exchange, r *http.Request, err error) {
	if errors.Is(r.Context().Err(), context.Canceled) && errors.Is(err, context.Canceled) {
		x.WriteHeader(statusClientGone)
		return
	}
	p, ours := problemOf(err)
	if ours {
		s.logFault("cannot answer "+r.URL.Path, err)
	}
	h := x.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	switch p.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", `Basic realm="bundle-server"`)
	case http.StatusMethodNotAllowed:
		h.Set("Allow", "GET, HEAD")
	case http.StatusServiceUnavailable:
		h.Set("Retry-After", "1")
	}
	var body any = p
	h.Set("Content-Type", "application/problem+json")
	if r.URL.Path == "/v2" || strings.HasPrefix(r.URL.Path, "/v2/") {
		body = registryErrors{[]registryError{{
			Code:    cmp.Or(p.code, registryCodes[p.Status], "UNKNOWN"),
			Message: strings.Join(append([]string{p.Detail}, p.Reasons...), "; "),
		}}}
		h.Set("Content-Type", "application/json")
	}
	x.WriteHeader(p.Status)
	encoder := json.NewEncoder(x)
	encoder.SetEscapeHTML(false) // ranges are full of < and >, and nosniff keeps this JSON
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(body)
}

// logFault logs one fault a second at most, since an outage fails many requests
// for one reason. The metrics count them all.
func (s *Server) logFault(message string, err error) {
	if now := time.Now().Unix(); s.lastFaultAt.Swap(now) != now {
		s.log.Error(message, "error", err)
	}
}
