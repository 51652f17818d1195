package pack

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/pkg/bundle"
)

// Fetch returns what a file or URL holds, under the limits, policy and SHA256
// pin that hold for a source, and its name as messages should spell it.
func Fetch(ctx context.Context, address string, opts Options) (data []byte, name string, err error) {
	r, err := newReader(opts)
	switch name = displayName(address); {
	case err != nil:
	case isURL(address):
		data, _, err = r.download(ctx, address, opts.SHA256)
	default:
		if data, err = r.readFile(address); err == nil {
			_, err = checkPin(name, data, opts.SHA256)
		}
	}
	return data, name, err
}

func isURL(source string) bool {
	lower := strings.ToLower(source)
	return strings.HasPrefix(lower, "https://") || strings.HasPrefix(lower, "http://")
}

// download returns what a URL holds and its SHA-256, which must be pin if one is given.
func (r *reader) download(ctx context.Context, address, pin string) (data []byte, sum string, err error) {
	name := transport.Redact(address)
	if err := r.opts.Policy.Allow(address); err != nil {
		return nil, "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, "", fmt.Errorf("%s is not a valid URL", name)
	}
	if pin == "" { // a pin makes the transport's honesty moot
		if err := r.checkScheme(req.URL); err != nil {
			return nil, "", err
		}
	}
	resp, err := r.opts.HTTP.Do(req)
	if err != nil {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // it quotes the query
		}
		return nil, "", fmt.Errorf("fetch %s: %w", name, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil, "", fmt.Errorf("fetch %s: %s: %w", name, resp.Status, fs.ErrNotExist)
	} else if resp.StatusCode != http.StatusOK {
		return nil, "", fmt.Errorf("fetch %s: %s", name, resp.Status)
	}
	if data, err = r.readAll(name, resp.Body, resp.ContentLength); err != nil {
		return nil, "", err
	}
	if sum, err = checkPin(name, data, pin); err != nil {
		return nil, "", err
	}
	if start := strings.ToLower(strings.TrimSpace(string(data[:min(len(data), 256)]))); strings.HasPrefix(start, "<!doctype html") || strings.HasPrefix(start, "<html") {
		return nil, "", fmt.Errorf("%s is a web page: use the address of the raw file", name)
	}
	return data, sum, nil
}

func checkPin(name string, data []byte, pin string) (string, error) {
	raw := sha256.Sum256(data)
	sum := hex.EncodeToString(raw[:])
	if pin = strings.TrimPrefix(strings.ToLower(pin), "sha256:"); pin != "" && pin != sum {
		return "", fmt.Errorf("%w: %s has the sha256 %s, but is pinned to %s: find out why it changed before you change the pin", bundle.ErrIntegrity, name, sum, pin)
	}
	return sum, nil
}

func (r *reader) checkScheme(u *url.URL) error {
	ip, err := netip.ParseAddr(u.Hostname())
	if u.Scheme != "http" || r.opts.PlainHTTP || u.Hostname() == "localhost" || (err == nil && ip.IsLoopback()) {
		return nil
	}
	return fmt.Errorf("%s is plain http, which anyone on the way can change: use https, or pass --plain-http", transport.Redact(u.String()))
}
