package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/pkg/bundle"
)

// IsURL reports whether a source is an http or https address.
func IsURL(source string) bool {
	lower := strings.ToLower(source)
	return strings.HasPrefix(lower, "https://") || strings.HasPrefix(lower, "http://")
}

// Name spells a path or URL for messages, without a URL's login and query.
func Name(address string) string {
	if IsURL(address) {
		return transport.Redact(address)
	}
	return address
}

// Stream opens a URL, for what need not be held in memory. The caller limits what it reads.
func (r *Reader) Stream(ctx context.Context, address string) (io.ReadCloser, error) {
	resp, err := r.get(ctx, address, "")
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func (r *Reader) get(ctx context.Context, address, pin string) (*http.Response, error) {
	name := transport.Redact(address)
	if err := r.Policy.Allow(address); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid URL", name)
	}
	if pin == "" { // with a pin, it does not matter who could change the content
		if err := r.CheckScheme(req.URL); err != nil {
			return nil, err
		}
	}
	resp, err := r.HTTP.Do(req)
	if err != nil {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // it quotes the query
		}
		return nil, fmt.Errorf("fetch %s: %w", name, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	_ = resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("fetch %s: %s: %w", name, resp.Status, fs.ErrNotExist)
	}
	return nil, fmt.Errorf("fetch %s: %s", name, resp.Status)
}

// Download returns what a URL holds, which must have the SHA-256 pin if one is given.
func (r *Reader) Download(ctx context.Context, address, pin string) ([]byte, error) {
	resp, err := r.get(ctx, address, pin)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	name := transport.Redact(address)
	data, err := r.ReadAll(name, resp.Body, resp.ContentLength)
	if err != nil {
		return nil, err
	}
	if err := CheckPin(name, data, pin); err != nil {
		return nil, err
	}
	start := strings.ToLower(strings.TrimSpace(string(data[:min(len(data), 256)])))
	if strings.HasPrefix(start, "<!doctype html") || strings.HasPrefix(start, "<html") {
		return nil, fmt.Errorf("%s is a web page: use the address of the raw file", name)
	}
	return data, nil
}

// SHA256 returns the pin of data.
func SHA256(data []byte) string { return digest.FromBytes(data).Encoded() }

// CheckPin returns bundle.ErrIntegrity if a pin is given and data does not have it.
func CheckPin(name string, data []byte, pin string) error {
	pin = strings.TrimPrefix(strings.ToLower(pin), "sha256:")
	if pin == "" || pin == SHA256(data) {
		return nil
	}
	return fmt.Errorf("%w: %s has the sha256 %s, but is pinned to %s: "+
		"find out why it changed before you change the pin",
		bundle.ErrIntegrity, name, SHA256(data), pin)
}

// CheckScheme refuses plain http, except to loopback or where it is allowed.
func (r *Reader) CheckScheme(u *url.URL) error {
	ip, err := netip.ParseAddr(u.Hostname())
	if u.Scheme != "http" || r.PlainHTTP || u.Hostname() == "localhost" || (err == nil && ip.IsLoopback()) {
		return nil
	}
	return Refusef(PlainHTTP, "%s is plain http, which anyone on the way can change: use https",
		transport.Redact(u.String()))
}
