package registry

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"bundlectl.dev/internal/catalog/store"
)

var (
	// ErrPlainHTTP marks a registry that has no TLS, where [Options.PlainHTTP] is not set.
	ErrPlainHTTP = errors.New("speaks plain HTTP")
	// ErrUnknownCA marks a registry whose certificate no trusted authority signed.
	ErrUnknownCA = errors.New("its CA is not trusted")

	errDenied   = errors.New("denied access")
	errInternal = errors.New("the registry failed")
)

// explain turns a failed request into an error that says what to do about it.
func (r *Remote) explain(repo string, err error) error {
	if err == nil {
		return nil
	}
	host := r.registry.RegistryStr()
	where := host + "/" + repo
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok {
		for urlErr := new(url.Error); errors.As(err, &urlErr); {
			err = urlErr.Err // the URL may carry an upload's token
		}
		if errors.Is(err, http.ErrSchemeMismatch) {
			return fmt.Errorf("%s %w", host, ErrPlainHTTP)
		}
		if errors.As(err, new(x509.UnknownAuthorityError)) {
			return fmt.Errorf("%s: %w: %w", host, ErrUnknownCA, err)
		}
		return fmt.Errorf("%s: %w", where, err)
	}
	reason := reasonOf(answer)
	switch status := answer.StatusCode; {
	case status == http.StatusNotFound && strings.Contains(reason, string(transport.NameUnknownErrorCode)):
		return fmt.Errorf("repository %s %w (%s)", where, store.ErrNotFound, reason)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w in %s (%s)", store.ErrNotFound, where, reason)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%s refused the credentials for %s, or none were found (%s); run \"docker login %s\"",
			host, repo, reason, host)
	case status == http.StatusForbidden:
		return fmt.Errorf("%s %w to %s (%s); check the account's permissions and that the repository exists",
			host, errDenied, repo, reason)
	case status == http.StatusInternalServerError:
		return fmt.Errorf("%s: %w: %s", where, errInternal, reason)
	case status == http.StatusNotImplemented:
		return fmt.Errorf("%s: %w: %s", where, store.ErrRefused, reason)
	case strings.Contains(reason, "BLOB_UNKNOWN"):
		return fmt.Errorf("%s: %w: %s", where, errNotStored, reason)
	case status/100 == 4 && status != http.StatusTooManyRequests:
		return fmt.Errorf("%s: %w: %s", where, store.ErrRefused, reason)
	}
	return fmt.Errorf("%s: %s", where, reason)
}

// reasonOf gives the registry's own words, and never a body that is not its
// error format: that may be a proxy's page that echoes the request.
func reasonOf(answer *transport.Error) string {
	var reasons []string
	for _, e := range answer.Errors {
		reason := fmt.Sprintf("%s: %.300s", e.Code, e.Message)
		if detail, ok := e.Detail.(string); ok && detail != "" {
			reason += fmt.Sprintf(": %.300s", detail)
		} else if e.Detail != nil && answer.StatusCode == http.StatusBadRequest {
			reason += fmt.Sprintf(": %.300s", fmt.Sprint(e.Detail))
		}
		reasons = append(reasons, reason)
	}
	if len(reasons) == 0 {
		return fmt.Sprintf("%d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	return strings.Join(reasons, "; ")
}
