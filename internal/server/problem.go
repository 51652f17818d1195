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
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

// The problem types that a program may want to tell from the status alone.
const (
	typeNothingFits      = "urn:bundlectl:problem:nothing-fits"
	typeNotMirrored      = "urn:bundlectl:problem:not-mirrored"
	typeExpired          = "urn:bundlectl:problem:expired"
	typeMissingParameter = "urn:bundlectl:problem:missing-parameter"
	typeInvalidParameter = "urn:bundlectl:problem:invalid-parameter"
	typeNeedsInstaller   = "urn:bundlectl:problem:needs-installer"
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

func httpError(status int, format string, args ...any) *problem {
	return &problem{Status: status, Title: http.StatusText(status), Detail: fmt.Sprintf(format, args...)}
}

func (p *problem) withType(problemType string) *problem {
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
		p = httpError(http.StatusNotFound, "%s", why.Summary).withType(typeNothingFits)
		p.Reasons, p.Hints = why.Reasons, why.Hints
		return p, false
	}
	if needs, ok := errors.AsType[*routes.InstallerError](err); ok {
		return needsInstaller(needs.Bundle, needs.Reasons), false
	}
	switch {
	case errors.As(err, new(*bundle.ParameterError)):
		return parameterProblem(err), false
	case errors.Is(err, routes.ErrMalformed):
		return httpError(http.StatusBadRequest, "%v", err), false
	case errors.Is(err, channel.ErrNothingFits):
		return httpError(http.StatusNotFound, "%v", err).withType(typeNothingFits), false
	case isNotMirrored(err):
		return httpError(http.StatusNotFound, "%v", err).withType(typeNotMirrored), false
	case isDamage(err):
		return httpError(http.StatusBadGateway, "the catalog's copy is missing or does not match its digest: run "+
			"\"bundlectl verify\" on the catalog").withType(layout.IntegrityProblem), true
	}
	return httpError(http.StatusServiceUnavailable,
		"the catalog cannot be read at present: the server's log says why"), true
}

func needsInstaller(name string, reasons []string) *problem {
	p := httpError(http.StatusConflict, "%s does not work as a plain manifest", name).withType(typeNeedsInstaller)
	p.Reasons = reasons
	p.Hints = []string{
		`install it with "bundlectl apply", or with an Addon of bundle-operator`,
		`"bundlectl render --partial" prints its other objects, if you provide the rest yourself`,
		"its publisher can name existing Secrets in the chart's values, or list hooks in optionalHooks",
	}
	return p
}

func parameterProblem(err error) *problem {
	p := httpError(http.StatusBadRequest, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	if !errors.Is(err, bundle.ErrMissingParameter) {
		return p.withType(typeInvalidParameter)
	}
	p.Hints = []string{"give each value in the query, as ?set.NAME=VALUE"}
	return p.withType(typeMissingParameter)
}

// statusClientGone counts requests whose client hung up, as nginx does.
const statusClientGone = 499

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(r.Context().Err(), context.Canceled) && errors.Is(err, context.Canceled) {
		w.WriteHeader(statusClientGone)
		return
	}
	p, ours := problemOf(err)
	if ours {
		s.logError("cannot answer "+r.URL.Path, err)
	}
	h := w.Header()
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
	w.WriteHeader(p.Status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // ranges are full of < and >, and nosniff keeps this JSON
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(body)
}

// logError logs one fault a second at most, since an outage fails many requests
// for one reason. The metrics count them all.
func (s *Server) logError(message string, err error) {
	if now := time.Now().Unix(); s.lastErrorAt.Swap(now) != now {
		s.log.Error(message, "error", err)
	}
}
