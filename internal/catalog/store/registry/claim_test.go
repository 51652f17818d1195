package registry

import (
	"io"
	"log"
	"net/http/httptest"
	"testing"
	"time"

	inmemory "github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/pkg/bundle"
)

func TestAKilledWritersClaimLapses(t *testing.T) {
	defer func(lease time.Duration) { claimLease = lease }(claimLease)
	claimLease = time.Second
	for _, rival := range []string{"0000000000000000", "ffffffffffffffff"} { // lower and higher than ours
		server := httptest.NewServer(inmemory.New(inmemory.Logger(log.New(io.Discard, "", 0))))
		defer server.Close()
		s, err := Open("oci://"+server.Listener.Addr().String(), Options{})
		if err != nil {
			t.Fatal(err)
		}
		if err := s.mark(t.Context(), "app", "addon.app_"+digest.FromString("1.0.0").Encoded()[:16]+"_"+rival+"_deadbeef"); err != nil {
			t.Fatal(err)
		}
		ours, started := bundle.NewBlob(ocispec.MediaTypeImageManifest, []byte("{}")), time.Now()
		if winner, err := s.Claim(t.Context(), "app", "1.0.0", ours); err != nil || winner.Digest != ours.Digest {
			t.Errorf("against %s: got %v, %v", rival, winner, err)
		}
		if time.Since(started) < claimLease {
			t.Errorf("the claim of %s was overridden while its writer could still be at work", rival)
		}
	}
}
