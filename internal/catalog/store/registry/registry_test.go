package registry_test

import (
	"fmt"
	"os/exec"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/client"
)

func open(t *testing.T, address string) store.Store {
	t.Helper()
	s, err := catalog.Open(t.Context(), address, catalog.Options{Use: catalog.Publish})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestConformance(t *testing.T) {
	r := testenv.StartPrivateRegistry(t)
	testenv.Isolate(t, r.Login)
	places := 0
	storetest.Run(t, storetest.Backend{Origin: true, New: func(t *testing.T) func() store.Store {
		places++
		address := fmt.Sprintf("oci://%s/team/catalog%d", r.Host, places)
		return func() store.Store { return open(t, address) }
	}})
}

func TestTheRegistrysGarbageCollectionSparesEverything(t *testing.T) {
	r := testenv.StartRegistry(t)
	testenv.Isolate(t)
	address := "oci://" + r.Host + "/addons"
	for _, name := range []string{"a", "b", "c"} {
		if err := storetest.Push(t.Context(), open(t, address), storetest.Bundle(t, name, "1.0.0", "")); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.Command(r.Cmd.Path, "garbage-collect", "--delete-untagged", r.Config).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	c := client.FromSource(open(t, address), client.Options{})
	ch, err := c.Channel(t.Context(), "stable")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range ch.Names() {
		if _, err := c.Bundle(t.Context(), ch.Entries(name)[0].Pick(name)); err != nil {
			t.Error(err)
		}
	}
	heads := 0
	for head, err := range c.History(t.Context(), ch.Head) {
		if err == nil {
			_, err = c.Load(t.Context(), head, nil)
		}
		if heads++; err != nil {
			t.Error(err)
		}
	}
	if heads != 3 || len(ch.Names()) != 3 {
		t.Errorf("%d heads and %d add-ons are left, want 3 of each", heads, len(ch.Names()))
	}
}
