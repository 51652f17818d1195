package bucket_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/bucket"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/internal/testenv/fakegcs"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
)

func open(t *testing.T, address string, origin bool) *store.Tree {
	t.Helper()
	b, err := bucket.Open(t.Context(), address, bucket.Options{Origin: origin})
	ok(t, err)
	return store.NewTree(b)
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

// testService holds one service to what every bucket must do.
func testService(t *testing.T, newBucket func(*testing.T) (address, public string)) {
	storetest.Run(t, storetest.Backend{Origin: true, New: func(t *testing.T) func() store.Store {
		address, _ := newBucket(t)
		return func() store.Store { return open(t, address, true) }
	}})
	t.Run("files", func(t *testing.T) {
		address, public := newBucket(t)
		testFiles(t, open(t, address, false), public)
	})
	t.Run("a wrong bucket is not an empty catalog to write", func(t *testing.T) {
		address, _ := newBucket(t)
		s := open(t, strings.Replace(address, "bucket-", "absent-", 1), true)
		err := storetest.Push(t.Context(), s, storetest.Bundle(t, "app", "1.0.0", ""))
		if fails(t, err, "there is no bucket absent-"); errors.Is(err, store.ErrNotFound) {
			t.Error("a missing bucket passes for a missing file")
		}
	})
}

// testFiles makes small and multipart writes, a copy and removals.
func testFiles(t *testing.T, s *store.Tree, public string) {
	ctx := t.Context()
	large := bundle.NewBlob("text/plain", bytes.Repeat([]byte("0123456789abcdef"), 9<<16+1))
	spoiled := append(bytes.Clone(large.Data[:large.Size-1]), '!')
	if err := s.Put(ctx, "app", large.Descriptor, store.Bytes(spoiled)); !errors.Is(err, bundle.ErrIntegrity) {
		t.Errorf("a large blob with a wrong last byte: %v", err)
	}
	if _, err := s.Stat(ctx, "app", large.Digest); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("it was stored all the same: %v", err)
	}
	ok(t, store.PutAll(ctx, s, "app", large))
	_, err := store.Read(ctx, s, "app", large.Descriptor, large.Size)
	ok(t, err)

	moving := store.Headers{ContentType: "application/yaml", CacheControl: store.CacheBriefly}
	ok(t, s.Files().Write(ctx, "a/1+2.json", 4, store.Bytes([]byte("text")), store.BlobHeaders))
	ok(t, s.Files().Write(ctx, "b/empty.yaml", 0, store.Bytes(nil), moving))
	ok(t, s.Files().Copy(ctx, "a/1+2.json", "b/copy.yaml", moving))
	for path, want := range map[string]string{"b/copy.yaml": "text", "b/empty.yaml": ""} {
		resp, err := http.Get(public + "/" + path)
		ok(t, err)
		body, err := io.ReadAll(resp.Body)
		ok(t, errors.Join(err, resp.Body.Close()))
		got := store.Headers{ContentType: resp.Header.Get("Content-Type"), CacheControl: resp.Header.Get("Cache-Control")}
		if string(body) != want || got != moving {
			t.Errorf("%s is %q with %v, want %q with %v", path, body, got, want, moving)
		}
	}
	for range 2 {
		ok(t, s.Files().Remove(ctx, "b/empty.yaml"))
	}
	files, err := s.Files().List(ctx, "b/")
	if err != nil || len(files) != 1 || files[0].Path != "b/copy.yaml" || files[0].Size != 4 || time.Since(files[0].Modified) > time.Hour {
		t.Errorf("listed %v (%v), want the copy alone", files, err)
	}
}

func TestGCS(t *testing.T) {
	gcs := fakegcs.Start(t)
	testenv.Isolate(t, gcs.Env)
	testService(t, func(*testing.T) (string, string) { return gcs.Bucket() })
}

func s3Error(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Not here.</Message></Error>", code)
}

func TestS3(t *testing.T) {
	minio := testenv.StartMinIO(t)
	testenv.Isolate(t)
	testService(t, func(t *testing.T) (string, string) { return minio.Bucket(t) })

	proxy := testenv.StartProxy(t, minio.URL)
	behind := func(t *testing.T, do testenv.Interceptor) (address, public string) {
		proxy.Intercept(do)
		address, public = minio.Bucket(t)
		return strings.Replace(address, minio.URL, proxy.URL, 1), public
	}
	t.Run("a store that rejects checksums, trailers and batch deletes", func(t *testing.T) {
		address, public := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if header := strings.ToLower(fmt.Sprint(r.Header)); r.URL.Query().Has("delete") ||
				strings.Contains(header, "checksum") || strings.Contains(header, "trailer") || strings.Contains(header, "aws-chunked") {
				s3Error(w, http.StatusBadRequest, "InvalidArgument")
				return
			}
			next.ServeHTTP(w, r)
		})
		testFiles(t, open(t, address, true), public)
		if requests := strings.Join(proxy.Requests(), "\n"); !strings.Contains(requests, "partNumber=2") {
			t.Errorf("no multipart upload among:\n%s", requests)
		}
	})
	for _, c := range []struct {
		header, flaw string
		status       int
	}{
		{"If-Match", "ignores If-Match", http.StatusOK},
		{"If-None-Match", "ignores If-None-Match", http.StatusOK},
		{"If-None-Match", "does not implement If-None-Match", http.StatusNotImplemented},
	} {
		t.Run("a store that "+c.flaw+" is a mirror and no origin", func(t *testing.T) {
			address, _ := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Header.Get(c.header) == "" {
					next.ServeHTTP(w, r)
					return
				}
				// Made again without the header, since that is signed.
				plain := open(t, "s3:/"+r.URL.Path[:strings.LastIndex(r.URL.Path, "/")]+"?endpoint="+minio.URL, false)
				body, _ := io.ReadAll(r.Body)
				if c.status != http.StatusOK {
					s3Error(w, c.status, "NotImplemented")
				} else if err := plain.Files().Write(r.Context(), r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:], int64(len(body)), store.Bytes(body), store.PointerHeaders); err != nil {
					t.Error(err)
				}
			})
			origin := open(t, address, true)
			fails(t, storetest.Push(t.Context(), origin, storetest.Bundle(t, "app", "1.0.0", "")), "cannot be an origin", c.flaw)
			if files, err := origin.Files().List(t.Context(), ""); err != nil || len(files) > 0 {
				t.Errorf("the refused push left %v (%v)", files, err)
			}
			mirror := open(t, address, false)
			for _, name := range []string{"a", "b"} {
				ok(t, mirror.UpdateCatalog(t.Context(), func(c *channel.Catalog) error {
					c.Role, c.Channels = channel.Mirror, append(c.Channels, name)
					return nil
				}))
			}
			if got, err := mirror.Catalog(t.Context()); err != nil || len(got.Channels) != 2 {
				t.Errorf("the mirror's description is %v (%v)", got, err)
			}
		})
	}
	t.Run("a store that refuses every If-Match ends the retries", func(t *testing.T) {
		address, _ := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("If-Match") == "" {
				next.ServeHTTP(w, r)
			} else {
				s3Error(w, http.StatusPreconditionFailed, "PreconditionFailed")
			}
		})
		fails(t, storetest.Push(t.Context(), open(t, address, true), storetest.Bundle(t, "app", "1.0.0", "")), "although the file has not changed")
	})
	t.Run("wrong credentials show the store's code", func(t *testing.T) {
		address, _ := minio.Bucket(t)
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		_, err := open(t, address, false).Catalog(t.Context())
		fails(t, err, "SignatureDoesNotMatch", "check the credentials")
		given, err := bucket.Open(t.Context(), address, bucket.Options{AccessKey: "testkey", SecretKey: "testsecret"})
		ok(t, err)
		ok(t, given.Write(t.Context(), "file", 0, store.Bytes(nil), store.BlobHeaders))
	})
	t.Run("missing credentials say where to put them", func(t *testing.T) {
		address, _ := minio.Bucket(t)
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		_, err := open(t, address, false).Catalog(t.Context())
		fails(t, err, "no AWS credentials", "AWS_ACCESS_KEY_ID")
		if _, err := open(t, address+"&anonymous=true", false).Catalog(t.Context()); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("an anonymous read of a public bucket: %v", err)
		}
	})
}

// recorder is a network that answers nothing.
type recorder struct{ url *string }

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	*r.url = req.URL.Scheme + "://" + req.URL.Host + req.URL.Path
	return &http.Response{StatusCode: http.StatusTeapot, Body: http.NoBody, Header: http.Header{}, Request: req}, nil
}

func TestAddressing(t *testing.T) {
	testenv.Isolate(t, "AWS_REGION=")
	for address, want := range map[string]string{
		"s3://bkt/a/b/?endpoint=https://s3.test":                    "https://s3.test/bkt/a/b/catalog.json",
		"s3://bkt?endpoint=s3.test:9000":                            "https://s3.test:9000/bkt/catalog.json",
		"s3://bkt?endpoint=s3.test&disable_https=true":              "http://s3.test/bkt/catalog.json",
		"s3://bkt?endpoint=https://s3.test&use_path_style=false":    "https://bkt.s3.test/catalog.json",
		"s3://bkt?endpoint=https://s3.test&s3ForcePathStyle=true":   "https://s3.test/bkt/catalog.json",
		"s3://bkt?region=eu-west-1":                                 "http://127.0.0.1:1/bkt/catalog.json", // AWS_ENDPOINT_URL
		"s3://bkt?endpoint=https://s3.test&ssetype=aes256&region=x": "https://s3.test/bkt/catalog.json",
	} {
		var got string
		b, err := bucket.Open(t.Context(), address, bucket.Options{Client: &http.Client{Transport: recorder{&got}}})
		ok(t, err)
		if _, err := b.Open(t.Context(), "catalog.json"); got != want {
			t.Errorf("%s asked for %s (%v), want %s", address, got, err, want)
		}
	}
	for address, phrase := range map[string]string{
		"s3://key:hunter2@bkt":                     "cannot hold credentials",
		"s3://bkt?endpoint=http://key:hunter2@s3":  "no credentials",
		"s3://127.0.0.1:9000/bkt":                  "is a host and not a bucket",
		"s3:///a":                                  "names no bucket",
		"s3://bkt/a/../b":                          "has an empty, . or .. part",
		"s3://bkt?use_path_style=yes":              "want true or false",
		"s3://bkt?endpiont=x":                      `unknown query parameter "endpiont"`,
		"s3://bkt?endpoint=s3.test&ssetype=secret": "want one of",
		"gs://bkt?region=x":                        `unknown option "region"`,
	} {
		_, err := bucket.Open(t.Context(), address, bucket.Options{})
		if fails(t, err, phrase); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%v gives a secret away", err)
		}
	}
}

func TestMissingGoogleCredentials(t *testing.T) {
	testenv.Isolate(t, "STORAGE_EMULATOR_HOST=", "GOOGLE_APPLICATION_CREDENTIALS="+t.TempDir()+"/absent.json")
	var asked string
	b, err := bucket.Open(t.Context(), "gs://bkt", bucket.Options{Client: &http.Client{Transport: recorder{&asked}}})
	ok(t, err)
	_, err = b.Open(t.Context(), "catalog.json")
	if fails(t, err, "no Google credentials", "gcloud auth"); asked != "" || errors.Is(err, store.ErrNotFound) {
		t.Errorf("asked for %q and got %v", asked, err)
	}
}
