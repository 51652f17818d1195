package bucket_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/bucket"
)

// handler is a network with one host, and no socket.
type handler http.HandlerFunc

func (h handler) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, req)
	resp := w.Result()
	resp.Request = req
	return resp, nil
}

func openAt(t *testing.T, address string, h handler) *bucket.Bucket {
	client, err := transport.New(transport.Options{Base: h})
	ok(t, err)
	b, err := bucket.Open(t.Context(), address, bucket.Options{Client: client})
	ok(t, err)
	return b
}

func write(t *testing.T, b *bucket.Bucket, path string, data []byte) error {
	return b.Write(t.Context(), path, int64(len(data)), store.Bytes(data), store.BlobHeaders)
}

func TestAKeyIsWrittenOnceASecondWhereTheStoreNeedsThat(t *testing.T) {
	testenv.Isolate(t)
	for endpoint, wantRefused := range map[string]int{"account.r2.cloudflarestorage.com": 0, "r2.test": 1} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var written time.Time
			var stored []byte
			refused := 0
			b := openAt(t, "s3://bkt?endpoint="+endpoint, func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				body, _ := io.ReadAll(r.Body)
				if time.Since(written) < time.Second {
					refused++
					s3Error(w, http.StatusTooManyRequests, "TooManyRequests")
					return
				}
				written, stored = time.Now(), body
			})
			for _, content := range []string{"one", "two", "three", "four"} {
				ok(t, write(t, b, "head.json", []byte(content)))
				if string(stored) != content {
					t.Errorf("%s: the store got %q in place of %q", endpoint, stored, content)
				}
			}
			if refused != wantRefused {
				t.Errorf("%s refused %d writes, want %d", endpoint, refused, wantRefused)
			}
		})
	}
}

func TestTheSDKAddsNoRetriesToTheTransports(t *testing.T) {
	testenv.Isolate(t)
	for code, status := range map[string]int{"SlowDown": 503, "BadDigest": 400} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			b := openAt(t, "s3://bkt?endpoint=failing.test", func(w http.ResponseWriter, _ *http.Request) {
				requests++
				s3Error(w, status, code)
			})
			if fails(t, write(t, b, "file", []byte("text")), code); requests != 6 {
				t.Errorf("%s: %d requests", code, requests)
			}
		})
	}
}

func TestADirectoryBucketGetsNoContentMD5(t *testing.T) {
	testenv.Isolate(t, "AWS_S3_DISABLE_EXPRESS_SESSION_AUTH=true")
	for name, want := range map[string]bool{"addons": true, "addons--use1-az4--x-s3": false} {
		uploads := 0
		b := openAt(t, "s3://"+name+"?endpoint=s3.test", func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				_, _ = io.WriteString(w, "<Result><UploadId>1</UploadId></Result>")
				return
			}
			uploads++
			if got := r.Header.Get("Content-Md5") != ""; got != want || !strings.Contains(r.URL.String(), name) {
				t.Errorf("%s: that it has Content-MD5 is %v", r.URL, got)
			}
		})
		ok(t, write(t, b, "small", []byte("text")))
		ok(t, write(t, b, "large", bytes.Repeat([]byte("x"), 5<<20+1)))
		if uploads != 3 {
			t.Errorf("%s: %d uploads", name, uploads)
		}
	}
}
