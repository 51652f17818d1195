package trust

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
)

const testType = "application/vnd.test+json"

func seal(t testing.TB, payload string, keys ...*PrivateKey) []byte {
	t.Helper()
	data, err := Seal(testType, []byte(payload), keys)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func sealed(t testing.TB, payload string, keys ...*PrivateKey) *Envelope {
	t.Helper()
	e, err := Open(seal(t, payload, keys...), testType)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestEachPromise(t *testing.T) {
	key, other := newKey(t), newKey(t)
	now := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
	changed := sealed(t, "head", key)
	changed.Payload = []byte("head!")
	retyped := sealed(t, "head", key)
	retyped.payloadType = "another type"

	for name, c := range map[string]struct {
		envelope *Envelope
		edit     func(*Verifier, *Claims)
		want     string
		stale    bool
	}{
		"good":            {},
		"one key of two":  {envelope: sealed(t, "head", other, key)},
		"changed":         {envelope: changed, want: "changed after it was signed"},
		"changed type":    {envelope: retyped, want: "changed after it was signed"},
		"stripped":        {envelope: sealed(t, "head"), want: "no signature"},
		"unknown key":     {envelope: sealed(t, "head", other), want: "unknown key " + other.Public().ID()},
		"no trusted keys": {edit: func(v *Verifier, _ *Claims) { v.Keys = nil }, want: "no trusted key"},
		"zero key":        {edit: func(v *Verifier, _ *Claims) { v.Keys = []PublicKey{{}} }, want: "unknown key"},
		"swap":            {edit: func(_ *Verifier, c *Claims) { c.Channel = "alpha" }, want: `channel "alpha"`},
		"origin":          {edit: func(_ *Verifier, c *Claims) { c.Origin = "staging" }, want: `origin "staging"`},
		"freeze":          {edit: func(_ *Verifier, c *Claims) { c.Expires = now }, want: "expired at 2030-01-31"},
		"never expires":   {edit: func(_ *Verifier, c *Claims) { c.Expires = time.Time{} }},
		"within grace":    {edit: func(v *Verifier, c *Claims) { c.Expires, v.AllowExpiredFor = now.Add(-9*day), 10*day }},
		"past grace":      {edit: func(v *Verifier, c *Claims) { c.Expires, v.AllowExpiredFor = now.Add(-11*day), 10*day }, want: "10d allowed"},
		"at minimum":      {edit: func(v *Verifier, _ *Claims) { v.MinSequence = 7 }},
		"below minimum":   {edit: func(v *Verifier, _ *Claims) { v.MinSequence = 8 }, want: "minimum of 8", stale: true},
	} {
		t.Run(name, func(t *testing.T) {
			v := &Verifier{Keys: []PublicKey{key.Public()}, Origin: "production", Now: func() time.Time { return now }}
			claims := Claims{Origin: "production", Channel: "stable", Sequence: 7, Expires: now.Add(time.Second)}
			if c.edit != nil {
				c.edit(v, &claims)
			}
			if c.envelope == nil {
				c.envelope = sealed(t, "head", key)
			}
			err := v.Check(c.envelope, "stable", claims)
			if c.want == "" {
				if err != nil {
					t.Fatal(err)
				}
				return
			}
			wantError(t, err, c.want)
			if !errors.Is(err, ErrUntrusted) || errors.Is(err, ErrStale) != c.stale {
				t.Errorf("wrong kind of error: %v", err)
			}
			if len(v.own.held) > 0 {
				t.Error("a refused head was remembered")
			}
		})
	}
}

func TestRollbackIsRefusedPerOriginChannelAndKeys(t *testing.T) {
	a, b := newKey(t), newKey(t)
	e, dir := sealed(t, "head", a, b), t.TempDir()
	check := func(origin, channel string, sequence uint64, keys ...*PrivateKey) error {
		v := &Verifier{Memory: FileMemory(dir)} // as a new process would
		for _, k := range keys {
			v.Keys = append(v.Keys, k.Public())
		}
		return v.Check(e, channel, Claims{Origin: origin, Channel: channel, Sequence: sequence})
	}
	if err := errors.Join(check("o", "stable", 9, a, b), check("o", "stable", 9, a, b),
		check("p", "stable", 1, a, b), check("o", "alpha", 1, a, b), check("o", "stable", 1, b)); err != nil {
		t.Fatal(err)
	}
	if err := check("o", "stable", 8, b, a, b); !errors.Is(err, ErrStale) {
		t.Errorf("the same keys in another order: got %v", err)
	}
}

func TestMemoryKeepsTheHighestOfRacingWriters(t *testing.T) {
	dir := t.TempDir()
	shared := &processMemory{}
	for _, open := range []func() Memory{func() Memory { return FileMemory(dir) }, func() Memory { return shared }} {
		var wg sync.WaitGroup
		for i := range uint64(16) {
			wg.Go(func() {
				if got, err := open().Advance("k", Position{Sequence: 16 - i}); err != nil || got.Sequence < 16-i {
					t.Errorf("Advance(%d) = %v, %v", 16-i, got, err)
				}
			})
		}
		wg.Wait()
		if got, err := open().Advance("k", Position{Sequence: 1}); got.Sequence != 16 {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestDamagedMemoryIsNotTakenForNone(t *testing.T) {
	dir := t.TempDir()
	if _, err := FileMemory(dir).Advance("k", Position{Sequence: 5}); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "sequences", "k"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := FileMemory(dir).Advance("k", Position{Sequence: 1})
	wantError(t, err, "does not hold a sequence")
}

// libraryKey lets the DSSE library's own signer and verifier use our keys.
type libraryKey struct {
	*PrivateKey
	id string
}

func (k libraryKey) KeyID() (string, error)                           { return k.id, nil }
func (k libraryKey) Public() crypto.PublicKey                         { return k.public.key }
func (k libraryKey) Sign(_ context.Context, m []byte) ([]byte, error) { return k.sign(m) }
func (k libraryKey) Verify(_ context.Context, m, signature []byte) error {
	if !k.public.verify(m, signature) {
		return ErrUntrusted
	}
	return nil
}

func TestEnvelopesAreStandardDSSE(t *testing.T) {
	key, err := GenerateKey(ECDSAP256)
	if err != nil {
		t.Fatal(err)
	}
	var ours dsse.Envelope
	if err := json.Unmarshal(seal(t, "head", key, key), &ours); err != nil || len(ours.Signatures) != 1 {
		t.Fatalf("got %+v, %v", ours, err)
	}
	verifier, _ := dsse.NewEnvelopeVerifier(libraryKey{key, key.Public().ID()})
	if _, err := verifier.Verify(t.Context(), &ours); err != nil {
		t.Error(err)
	}

	signer, _ := dsse.NewEnvelopeSigner(libraryKey{key, "their\x1b[2Jname"})
	theirs, err := signer.SignPayload(t.Context(), testType, []byte("head"))
	if err != nil {
		t.Fatal(err)
	}
	theirs.Signatures = slices.Insert(theirs.Signatures, 0, dsse.Signature{Sig: "not base64"})
	data, _ := json.Marshal(theirs)
	e, err := Open(data, testType)
	if err != nil {
		t.Fatal(err)
	}
	if err := e.Verify([]PublicKey{key.Public()}); err != nil {
		t.Error(err)
	}
	if ids := strings.Join(e.KeyIDs(), ""); strings.Contains(ids, "\x1b") {
		t.Errorf("a key ID could drive a terminal: %q", ids)
	}
}

func FuzzEnvelope(f *testing.F) {
	// Fixed, because the fuzzer's workers must agree on the key.
	key, err := LoadPrivateKey("-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEI" + strings.Repeat("A", 43) + "\n-----END PRIVATE KEY-----")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seal(f, "head", key))
	f.Add(seal(f, "forged"))
	f.Add([]byte(`{"payloadType":"other","payload":"","signatures":[]}`))
	f.Add([]byte(`{"payloadType":"` + testType + `","signatures":[{}` + strings.Repeat(",{}", maxSignatures) + `]}`))
	f.Add([]byte("<html>"))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := Open(data, testType)
		if err == nil {
			err = e.Verify([]PublicKey{key.Public()})
		}
		if err == nil && string(e.Payload) != "head" || err != nil && !errors.Is(err, ErrUntrusted) {
			t.Fatalf("got %v, %v", e, err)
		}
	})
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"30d": 30 * day, "1d12h": 36 * time.Hour, "90m": 90 * time.Minute, "0": 0} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "30", "d", "-1d", "-1h", "1d-1h", "1.5d", "30days", "999999d", "65535d2000000h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
