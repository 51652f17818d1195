package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	storage "google.golang.org/api/storage/v1"

	"bundlectl.dev/internal/catalog/store"
)

// gcsBucket uses Google's generated client for the JSON API. The client that is
// built on top of that one links a gRPC stack, which would add 19 MB to the
// programs and 6 ms to the start of every command.
type gcsBucket struct {
	api  *storage.ObjectsService
	name string
	// emulated says that this is not Google's own service.
	emulated bool
}

func openGCS(ctx context.Context, name string, query url.Values, client *http.Client) (objects, error) {
	anonymous := false
	for key := range query {
		var err error
		if anonymous, err = strconv.ParseBool(query.Get(key)); err != nil || key != "anonymous" {
			return nil, fmt.Errorf("unknown option %q: the only one is anonymous=true", key)
		}
	}
	var opts []option.ClientOption
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		anonymous, opts = true, append(opts, option.WithEndpoint(strings.TrimSuffix(emulator, "/")+"/storage/v1/"))
	}
	if !anonymous {
		client = &http.Client{Transport: &oauth2.Transport{Source: &googleTokens{}, Base: client.Transport}}
	}
	service, err := storage.NewService(ctx, append(opts, option.WithHTTPClient(client))...)
	if err != nil {
		return nil, err
	}
	return &gcsBucket{api: service.Objects, name: name, emulated: len(opts) > 0}, nil
}

func (b *gcsBucket) limitsKeyWrites() bool { return !b.emulated }

// googleTokens looks for credentials at the first request, and again until it has some.
type googleTokens struct {
	mu     sync.Mutex
	source oauth2.TokenSource
}

func (g *googleTokens) Token() (token *oauth2.Token, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.source == nil {
		// The source outlives the request that first needs it.
		g.source, err = google.DefaultTokenSource(context.Background(), storage.DevstorageReadWriteScope)
		if err != nil {
			return nil, fmt.Errorf(`no Google credentials: run "gcloud auth application-default login", `+
				"set GOOGLE_APPLICATION_CREDENTIALS, or add ?anonymous=true to read a public bucket (%v)", err)
		}
	}
	return g.source.Token()
}

func (b *gcsBucket) get(ctx context.Context, key string) (io.ReadCloser, string, error) {
	resp, err := b.api.Get(b.name, key).Context(ctx).Download()
	if err != nil {
		return nil, "", b.explain(err, true)
	}
	return resp.Body, resp.Header.Get("X-Goog-Generation"), nil
}

func (b *gcsBucket) stat(ctx context.Context, key string) (store.FileInfo, error) {
	object, err := b.api.Get(b.name, key).Context(ctx).Do()
	if err != nil {
		return store.FileInfo{}, b.explain(err, true)
	}
	return infoOf(object)
}

func infoOf(object *storage.Object) (store.FileInfo, error) {
	modified, err := time.Parse(time.RFC3339, object.Updated)
	return store.FileInfo{Path: object.Name, Size: int64(object.Size), Modified: modified}, err
}

func (b *gcsBucket) list(ctx context.Context, prefix string, found func(store.FileInfo)) error {
	call := b.api.List(b.name).Prefix(prefix).Fields("nextPageToken", "items(name,size,updated)")
	return b.explain(call.Pages(ctx, func(page *storage.Objects) error {
		for _, object := range page.Items {
			info, err := infoOf(object)
			if err != nil {
				return err
			}
			found(info)
		}
		return nil
	}), false)
}

func (b *gcsBucket) put(
	ctx context.Context, key string, body io.Reader, size int64, h store.Headers, only condition,
) error {
	object := &storage.Object{Name: key, ContentType: h.ContentType, CacheControl: h.CacheControl}
	// What fits in one chunk goes in one request, which can be sent again.
	chunk := partBytes
	if size < partBytes {
		data := make([]byte, size)
		if err := fill(body, data, true); err != nil {
			return err
		}
		body, chunk, object.Md5Hash = bytes.NewReader(data), len(data)+1, *contentMD5(data)
	}
	call := b.api.Insert(b.name, object).Media(body, googleapi.ChunkSize(chunk),
		googleapi.ContentType(h.ContentType)).Context(ctx)
	if only.absent {
		call.IfGenerationMatch(0)
	} else if only.version != "" {
		generation, err := strconv.ParseInt(only.version, 10, 64)
		if err != nil {
			return fmt.Errorf("the store gave %q for a generation", only.version)
		}
		call.IfGenerationMatch(generation)
	}
	_, err := call.Do()
	return b.explain(err, false)
}

func (b *gcsBucket) copy(ctx context.Context, from, to string, h store.Headers) error {
	call := b.api.Rewrite(b.name, from, b.name, to,
		&storage.Object{ContentType: h.ContentType, CacheControl: h.CacheControl}).Context(ctx)
	for {
		progress, err := call.Do()
		if err != nil || progress.Done {
			return b.explain(err, true)
		}
		call.RewriteToken(progress.RewriteToken)
	}
}

func (b *gcsBucket) remove(ctx context.Context, key string) error {
	return b.explain(b.api.Delete(b.name, key).Context(ctx).Do(), true)
}

// explain translates an error. Where no object had to exist, a 404 is the bucket's.
func (b *gcsBucket) explain(err error, needsObject bool) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	answer, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	reason := strings.TrimSpace(fmt.Sprintf("%d %s %.300s", answer.Code, http.StatusText(answer.Code), answer.Message))
	switch answer.Code {
	case http.StatusNotFound:
		if needsObject && !strings.Contains(answer.Body, "bucket does not exist") {
			return store.ErrNotFound
		}
		return fmt.Errorf("there is no bucket %s; check its name, or create it", b.name)
	case http.StatusPreconditionFailed:
		return errConflict
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s; check the credentials, and that they may list, read and write the bucket", reason)
	}
	return errors.New(reason)
}
