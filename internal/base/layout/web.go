package layout

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"bundlectl.dev/pkg/bundle"
)

// IntegrityProblem is the type of the error with which a server answers in
// place of content that it found to be corrupt.
const IntegrityProblem = "urn:bundlectl:problem:integrity"

// Web is a tree behind an http or https URL: a server of ours or a static host.
type Web struct {
	base   *url.URL
	client *http.Client
	// polled holds the last answer for each file that is asked for again and
	// again, so that the next request is conditional.
	polled sync.Map // path → answer
}

type answer struct {
	etag string
	body []byte
}

// NewWeb returns the tree at address.
func NewWeb(address string, client *http.Client) (*Web, error) {
	base, err := url.Parse(address)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" {
		return nil, errors.New("the catalog's address is not an http:// or https:// URL") // it may hold a password
	}
	return &Web{base: base, client: client}, nil
}

func (w *Web) String() string {
	shown := url.URL{Scheme: w.base.Scheme, Host: w.base.Host, Path: strings.TrimSuffix(w.base.Path, "/")}
	return shown.String()
}

// Open fetches a file.
func (w *Web) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	polled := path == CatalogPath || strings.HasSuffix(path, "/head.json")
	var last answer
	if known, ok := w.polled.Load(path); ok {
		last = known.(answer)
	}
	resp, err := w.do(ctx, http.MethodGet, w.base.JoinPath(path), path, last.etag)
	if err != nil {
		return nil, err
	}
	switch {
	case !polled:
		return resp.Body, nil
	case resp.StatusCode == http.StatusNotModified:
		_ = resp.Body.Close()
	default:
		if last.body, err = ReadAll(resp.Body, maxPointerBytes); err != nil {
			return nil, fmt.Errorf("%s/%s: %w", w, path, err)
		}
		// nginx and Apache build an ETag from a file's size and time, which two
		// heads written in one second can share. Content hashes have no hyphen.
		last.etag = resp.Header.Get("ETag")
		if strings.Contains(strings.TrimSuffix(last.etag, `-gzip"`), "-") {
			last.etag = ""
		}
		w.polled.Store(path, last)
	}
	return io.NopCloser(bytes.NewReader(last.body)), nil
}

// Size returns a file's length without fetching it, or -1 if the host does not say.
func (w *Web) Size(ctx context.Context, path, repo string) (int64, error) {
	resp, err := w.do(ctx, http.MethodHead, w.hinted(path, repo), path, "")
	if err != nil {
		return 0, err
	}
	return resp.ContentLength, resp.Body.Close()
}

func (w *Web) openBlob(ctx context.Context, path, repo string) (io.ReadCloser, error) {
	resp, err := w.do(ctx, http.MethodGet, w.hinted(path, repo), path, "")
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func (w *Web) hinted(path, repo string) *url.URL {
	u := w.base.JoinPath(path)
	if u.RawQuery == "" { // a signed URL's query must stay as it is
		u.RawQuery = url.Values{RepoHint: {repo}}.Encode()
	}
	return u
}

func (w *Web) do(ctx context.Context, method string, u *url.URL, path, etag string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, u.String(), nil)
	if err != nil {
		return nil, err
	}
	if etag != "" {
		req.Header.Set("If-None-Match", etag)
	}
	resp, err := w.client.Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%s/%s: %w", w, path, urlErr.Err) // without the URL's secrets
	}
	if resp.StatusCode == http.StatusOK || (resp.StatusCode == http.StatusNotModified && etag != "") {
		return resp, nil
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusNotFound, http.StatusGone:
		return nil, fmt.Errorf("%s/%s: %w", w, path, ErrNotFound)
	case http.StatusUnauthorized:
		return nil, fmt.Errorf("%s refused the request (%s): the credentials are missing or wrong", w, resp.Status)
	}
	var problem struct{ Type, Detail string }
	if json.NewDecoder(io.LimitReader(resp.Body, 4096)).Decode(&problem) == nil && problem.Detail != "" {
		if problem.Type == IntegrityProblem {
			return nil, fmt.Errorf("%w: %s/%s: %s", bundle.ErrIntegrity, w, path, problem.Detail)
		}
		return nil, fmt.Errorf("%s/%s: %s: %s", w, path, resp.Status, problem.Detail)
	}
	return nil, fmt.Errorf("%s/%s: %s", w, path, resp.Status)
}
