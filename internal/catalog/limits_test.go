package catalog

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/pkg/channel"
)

func asOrigin(c *channel.Catalog) error {
	c.Role = channel.Origin
	return nil
}

func TestFilesOfFiveGigabytesAreRefused(t *testing.T) {
	root := t.TempDir()
	huge := testenv.WriteFile(t, filepath.Join(root, "catalog.json"), "")
	if err := os.Truncate(huge, 5<<30); err != nil {
		t.Fatal(err)
	}
	s, err := Open(t.Context(), root, Options{Use: Publish})
	if err != nil {
		t.Fatal(err)
	}
	_, readErr := s.Catalog(t.Context())
	_, caErr := Options{CAFile: huge}.HTTP("")
	for _, err := range []error{readErr, s.UpdateCatalog(t.Context(), asOrigin), new(Options).LoadCredentials(huge), caErr} {
		if err == nil || !strings.Contains(err.Error(), "limit") || !strings.Contains(err.Error(), "catalog.json") {
			t.Errorf("got %v", err)
		}
	}
}

func TestASilentHostTimesOut(t *testing.T) {
	testenv.Tool(t, "git")
	testenv.Isolate(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0") // the kernel accepts for it
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	host := silent.Addr().String()
	for _, address := range []string{
		"s3://bkt?endpoint=http://" + host, "http://" + host,
		"git+http://" + host + "/repo.git", "git+https://" + host + "/repo.git?ref=main",
	} {
		s, err := Open(t.Context(), address, Options{IdleTimeout: 200 * time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := s.Catalog(t.Context()); !errors.Is(err, transport.ErrIdle) {
			t.Errorf("%s: got %v", address, err)
		}
		_ = s.Close(t.Context())
	}
}

func TestWaitingForALockSaysSo(t *testing.T) {
	root := t.TempDir()
	lock := flock.New(filepath.Join(root, dir.LockFile))
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	said := make(chan string, 1)
	s, err := Open(t.Context(), root, Options{Use: Publish, Notify: func(message string) {
		said <- message
		_ = lock.Unlock()
	}})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := s.UpdateCatalog(ctx, asOrigin); err != nil {
		t.Fatal(err)
	}
	if message := <-said; !strings.Contains(message, lock.Path()) {
		t.Errorf("said %q", message)
	}
}
