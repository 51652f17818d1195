package bucket_test

import (
	"bytes"
	"crypto/md5"
	"crypto/rand"
	"fmt"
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
	"bundlectl.dev/internal/catalog/store/storetest"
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

// newHost returns a name whose rate no earlier test has had limited.
func newHost() string { return strings.ToLower(rand.Text()) + ".test" }

func openAt(t *testing.T, address string, h handler) *bucket.Bucket {
	client, err := transport.New(transport.Options{Base: h})
	ok(t, err)
	b, err := bucket.Open(t.Context(), address, bucket.Options{Client: client, Origin: strings.Contains(address, "origin")})
	ok(t, err)
	return b
}

func write(t *testing.T, b *bucket.Bucket, path string, data []byte) error {
	return b.Write(t.Context(), path, int64(len(data)), store.Bytes(data), store.BlobHeaders)
}

func TestAKeyIsWrittenOnceASecondWhereTheStoreNeedsThat(t *testing.T) {
	testenv.Isolate(t)
	for endpoint, wantRefused := range map[string]int{"account.r2.cloudflarestorage.com": 0, newHost(): 1} {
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

// r2 is a bucket in memory that takes one attempt a second to write a key.
func r2() handler {
	var mu sync.Mutex
	objects, written := map[string][]byte{}, map[string]time.Time{}
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(10 * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		key := strings.TrimPrefix(r.URL.Path, "/bkt/")
		data, exists := objects[key]
		etag := fmt.Sprintf("%x", md5.Sum(data))
		switch match := r.Header.Get("If-Match"); {
		case r.URL.Query().Has("list-type"):
			_, _ = io.WriteString(w, "<ListBucketResult>")
			for key := range objects {
				if strings.HasPrefix(key, r.URL.Query().Get("prefix")) {
					_, _ = fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", key)
				}
			}
			_, _ = io.WriteString(w, "</ListBucketResult>")
		case r.Method != http.MethodPut && !exists:
			s3Error(w, http.StatusNotFound, "NoSuchKey")
		case r.Method != http.MethodPut:
			w.Header().Set("ETag", `"`+etag+`"`)
			w.Header().Set("Content-Length", fmt.Sprint(len(data)))
			if r.Method == http.MethodGet {
				_, _ = w.Write(data)
			}
		case time.Since(written[key]) < time.Second:
			s3Error(w, http.StatusTooManyRequests, "TooManyRequests")
		case (exists && r.Header.Get("If-None-Match") != "") || (match != "" && match != etag):
			written[key] = time.Now()
			s3Error(w, http.StatusPreconditionFailed, "PreconditionFailed")
		default:
			written[key] = time.Now()
			objects[key], _ = io.ReadAll(r.Body)
		}
	}
}

func TestConformanceBehindR2sLimit(t *testing.T) {
	testenv.Isolate(t)
	storetest.Run(t, storetest.Backend{Origin: true, Simulated: true, New: func(t *testing.T) func() store.Store {
		address, service := "s3://bkt/origin?endpoint="+newHost(), r2()
		return func() store.Store { return store.NewTree(openAt(t, address, service)) }
	}})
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
			fails(t, write(t, b, "file", []byte("text")), code)
			if requests != 6 {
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
