package receipt

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/pkg/bundle"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func example() Receipt {
	d := digest.FromString("x")
	return Receipt{APIVersion: document.APIVersion, Kind: Kind,
		Summary:   Summary{Finished: true, Heads: []Head{{Channel: "stable", Origin: "origin", Sequence: 3, Digest: d}}},
		Inventory: Inventory{Items: []Item{{Name: "app@1.0.0", Repository: "app", Tags: []Tag{{Name: "1.0.0", Digest: d}}, Blobs: []digest.Digest{d}}}},
	}
}

func TestStores(t *testing.T) {
	reg, err := registry.Open("oci://"+testenv.StartRegistry(t).Host+"/site", registry.Options{Write: true})
	ok(t, err)
	var files []string
	for _, s := range []store.Store{store.NewTree(dir.New(t.TempDir())), reg} {
		if _, err := ReadRaw(t.Context(), s); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("%s with no receipt: %v", s, err)
		}
		ok(t, Write(t.Context(), s, example()))
		data, err := ReadRaw(t.Context(), s)
		ok(t, err)
		files = append(files, string(data))
		testLease(t, s)
	}
	if files[0] != files[1] || !strings.Contains(files[0], `"counts":{"bundles":1,"images":0,"blobs":1`) {
		t.Errorf("the receipts differ, or lack their counts:\n%s%s", files[0], files[1])
	}
}

func testLease(t *testing.T, s store.Store) {
	// take gives up as soon as it would have to wait.
	take := func() (*Lease, error) {
		ctx, cancel := context.WithCancel(t.Context())
		t.Cleanup(cancel)
		return TakeLease(ctx, s, LeaseOptions{Waiting: cancel})
	}
	first, err := take()
	ok(t, err)
	if _, err := take(); !errors.Is(err, context.Canceled) {
		t.Errorf("%s: a second run got in: %v", s, err)
	}
	first.Release()

	ended := exec.Command("true")
	ok(t, ended.Run())
	later := time.Now().Add(time.Hour)
	for why, left := range map[string]record{
		"released":             {},
		"expired":              {Holder: "other", Expires: time.Now().Add(-time.Second)},
		"held by a killed run": {Holder: "other", Expires: later, Machine: machine(), PID: ended.Process.Pid},
	} {
		_, err := first.replace(t.Context(), left, func(record) bool { return true })
		ok(t, err)
		lease, err := take()
		if err != nil {
			t.Fatalf("%s: a lease that was %s is not free: %v", s, why, err)
		}
		ok(t, lease.Renew())
		_, err = first.replace(t.Context(), record{Holder: "usurper", Expires: later, Machine: "elsewhere", PID: ended.Process.Pid}, func(record) bool { return true })
		ok(t, err)
		if err := lease.Renew(); !errors.Is(err, ErrLeaseLost) || !errors.Is(context.Cause(lease.Context), ErrLeaseLost) {
			t.Errorf("%s: renewing a lost lease: %v", s, err)
		}
		lease.Release()
		if _, err := take(); err == nil {
			t.Errorf("%s: another's lease was released", s)
		}
	}
	// One that stands unrenewed for its whole time is free, whatever its clock said.
	lease, err := TakeLease(t.Context(), s, LeaseOptions{Time: 100 * time.Millisecond})
	ok(t, err)
	lease.Release()
}

func TestAReceiptSurvivesAShellsEncoding(t *testing.T) {
	data, err := document.Marshal(example())
	ok(t, err)
	utf16 := []byte{0xff, 0xfe}
	for _, c := range []byte(strings.ReplaceAll(string(data), "\n", "\r\n")) {
		utf16 = append(utf16, c, 0)
	}
	if r, err := Parse("mirror.json", utf16); err != nil || len(r.Items) != 1 {
		t.Errorf("got %v, %v", r, err)
	}
	if _, err := Parse("mirror.json", data[:len(data)/2]); !errors.Is(err, bundle.ErrIntegrity) || !strings.Contains(err.Error(), "mirror.json") {
		t.Errorf("half a receipt: %v", err)
	}
}

func TestACarriedReceiptNamesItsFault(t *testing.T) {
	r := example()
	r.Contents = digest.FromString("all")
	data, err := json.MarshalIndent(r, "", " ")
	ok(t, err)
	text := "\uFEFF" + strings.ReplaceAll(string(data), "\n", "\r\n")
	read := func(text string) error {
		_, err := ReadFile(testenv.WriteFile(t, filepath.Join(t.TempDir(), "site.json"), text))
		return err
	}
	ok(t, read(text))
	for _, c := range []struct{ old, with, want string }{
		{text, "", "site.json:1: not a MirrorReceipt document: the file is empty"},
		{Kind, "Lock", `site.json:1: kind is "Lock"`},
		{`"contents"`, `"content"`, `site.json:1: it has no "contents"`},
		{"true,", "true", "site.json:5: not a MirrorReceipt document: invalid character"},
		{"true", `"yes"`, "site.json:4: malformed MirrorReceipt document: finished cannot be a JSON string"},
		{`"stable"`, `"Stable"`, `site.json:8: channel name "Stable"`},
		{"sha256:", "sha:", `site.json:11: "sha:`},
	} {
		if err := read(strings.Replace(text, c.old, c.with, 1)); err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, bundle.ErrIntegrity) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	data, err := document.Marshal(example())
	ok(f, err)
	f.Add(data)
	f.Add([]byte(strings.Replace(string(data), `"app"`, `"../app"`, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Parse("mirror.json", data)
		if err != nil {
			return
		}
		for _, item := range r.Items {
			if path := layout.TagPath(item.Repository, item.Tags[0].Name); strings.Contains(path, "/../") {
				t.Errorf("%s leaves the catalog", path)
			}
		}
		for d := range r.Blobs() {
			if back, ok := layout.ParseBlobPath(layout.BlobPath(d)); !ok || back != d {
				t.Errorf("%s is no blob", d)
			}
		}
	})
}
