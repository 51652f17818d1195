package secrets

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"strings"
	"testing"
	"time"

	"bundlectl.dev/pkg/bundle"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func declare(name string, c bundle.Certificate) *Secret {
	return &Secret{Secret: bundle.Secret{Name: name, Namespace: "ns", Certificate: &c}, Data: map[string][]byte{}}
}

// complete returns the keys that got a new value, as "SECRET/KEY" in order.
func complete(t *testing.T, now time.Time, all ...*Secret) string {
	t.Helper()
	var before []map[string][]byte
	for _, s := range all {
		before = append(before, maps.Clone(s.Data))
	}
	if err := Complete(all, now); err != nil {
		t.Fatal(err)
	}
	var changed []string
	for i, s := range all {
		for _, key := range s.Keys() {
			if !bytes.Equal(before[i][key], s.Data[key]) {
				changed = append(changed, s.Name+"/"+key)
			}
		}
	}
	return strings.Join(changed, " ")
}

func changes(t *testing.T, want string, now time.Time, all ...*Secret) {
	t.Helper()
	if got := complete(t, now, all...); got != want {
		t.Fatalf("changed %q, want %q", got, want)
	}
	if again := complete(t, now, all...); again != "" {
		t.Fatalf("a second run changed %q", again)
	}
}

func verifies(t *testing.T, data map[string][]byte, ca []byte, name string, now time.Time) {
	t.Helper()
	pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: now}); err != nil {
		t.Fatal(err)
	}
}

func TestALeafIsIssuedAgainAndItsSharedCAKept(t *testing.T) {
	ca := declare("ca", bundle.Certificate{IsCA: true, ValidFor: "1000d"})
	server := declare("server", bundle.Certificate{Issuer: "ca", DNSNames: []string{"*.a.example"}, ValidFor: "365d"})
	client := declare("client", bundle.Certificate{Issuer: "ca", IPAddresses: []string{"10.0.0.1"}})
	complete(t, start, ca, server, client)
	first := ca.Data["tls.crt"]
	verifies(t, client.Data, server.Data["ca.crt"], "10.0.0.1", start)

	server.Certificate.DNSNames = []string{"*.b.example"}
	changes(t, "server/tls.crt server/tls.key", start, ca, server, client)
	changes(t, "", start.Add(270*day), ca, server, client)
	changes(t, "server/tls.crt server/tls.key", start.Add(280*day), ca, server, client)
	verifies(t, server.Data, first, "node.b.example", start.Add(400*day))

	// The CA's own renewal keeps its key, so either side may learn of it first.
	late := start.Add(950 * day)
	changes(t, "ca/tls.crt server/tls.crt server/tls.key server/ca.crt client/ca.crt", late, ca, server, client)
	verifies(t, server.Data, first, "node.b.example", late)
	verifies(t, client.Data, ca.Data["tls.crt"], "10.0.0.1", late.Add(100*day))

	clear(ca.Data) // how a CA is replaced
	complete(t, late, ca, server, client)
	verifies(t, client.Data, ca.Data["tls.crt"], "10.0.0.1", late)
}

func TestACertificateKeepsItsOwnCA(t *testing.T) {
	s := declare("tls", bundle.Certificate{Service: "hook"})
	complete(t, start, s)
	s.Namespace = "moved"
	changes(t, "tls/tls.crt", start, s)
	verifies(t, s.Data, s.Data["ca.crt"], "hook.moved.svc", start)
}

func TestHelmsCertificatesAreKeptWithoutTheKeyOfTheirCA(t *testing.T) {
	for _, issuer := range []string{"", "ca"} {
		helms := declare("ca", bundle.Certificate{IsCA: true})
		leaf := declare("tls", bundle.Certificate{Issuer: "ca", Service: "hook", ValidFor: "365d"})
		complete(t, start, helms, leaf)
		oldCA, served := helms.Data["tls.crt"], maps.Clone(leaf.Data)

		leaf.Certificate.Issuer, leaf.KnownCAs = issuer, oldCA
		delete(leaf.Data, "ca.crt")
		all := []*Secret{leaf}
		if issuer != "" {
			all = []*Secret{declare("ca", bundle.Certificate{IsCA: true}), leaf}
		}
		complete(t, start, all...)
		if !maps.EqualFunc(leaf.Data, served, bytes.Equal) {
			t.Fatalf("issuer %q: adoption changed the Secret", issuer)
		}

		leaf.KnownCAs = nil
		late := start.Add(300 * day)
		complete(t, late, all...)
		verifies(t, leaf.Data, leaf.Data["ca.crt"], "hook.ns.svc", late.Add(200*day))
		verifies(t, served, leaf.Data["ca.crt"], "hook.ns.svc", late) // until the pods have the new one
		changes(t, "", late, all...)
	}
}

func TestSomebodyElsesCertificateStays(t *testing.T) {
	s := declare("tls", bundle.Certificate{Service: "hook"})
	s.Data["tls.crt"], s.Foreign = []byte("theirs"), true
	s.Random = []bundle.Random{{Key: "token"}}
	changes(t, "tls/token", start, s)
}

func TestSelfSigned(t *testing.T) {
	s := declare("tls", bundle.Certificate{SelfSigned: true, DNSNames: []string{"a.example"}})
	changes(t, "tls/tls.crt tls/tls.key", start, s)
	verifies(t, s.Data, s.Data["tls.crt"], "a.example", start)
}

func TestBadDeclarations(t *testing.T) {
	for phrase, c := range map[string]bundle.Certificate{
		`issuer "absent"`:         {Issuer: "absent"},
		`"host" is no IP address`: {IPAddresses: []string{"host"}},
	} {
		if err := Complete([]*Secret{declare("tls", c)}, start); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %s", err, phrase)
		}
	}
}
