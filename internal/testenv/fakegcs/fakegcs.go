// Package fakegcs runs fake-gcs-server inside a test. It stands apart from
// testenv so that only the tests that need it pay for linking it.
package fakegcs

import (
	"fmt"
	"io"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"bundlectl.dev/internal/base/testenv"
)

// Server is a running stand-in for Google Cloud Storage.
type Server struct {
	// Env is the environment entry that sends clients to it.
	Env string

	fake    *fakestorage.Server
	host    string
	buckets atomic.Int32
}

// Start starts a server with no buckets.
func Start(t testing.TB) *Server {
	t.Helper()
	host := testenv.FreeAddr(t)
	fake, err := fakestorage.NewServerWithOptions(fakestorage.Options{
		Scheme: "http", Host: "127.0.0.1", Port: netip.MustParseAddrPort(host).Port(), PublicHost: host, Writer: io.Discard,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Stop)
	return &Server{Env: "STORAGE_EMULATOR_HOST=" + host, fake: fake, host: host}
}

// Bucket makes an empty bucket. It returns the address of a catalog in it, and
// the URL at which anyone may read that catalog's files.
func (s *Server) Bucket() (catalog, public string) {
	name := fmt.Sprintf("bucket-%d", s.buckets.Add(1))
	s.fake.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: name})
	return "gs://" + name + "/addons", "http://" + s.host + "/" + name + "/addons"
}
