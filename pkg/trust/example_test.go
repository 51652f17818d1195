package trust_test

import (
	"errors"
	"fmt"
	"log"

	"bundlectl.dev/pkg/trust"
)

// A verifier takes a signed head, and from then on refuses any older one.
// Package client makes these calls for each head that it fetches.
func ExampleNewVerifier() {
	key, err := trust.GenerateKey(trust.Ed25519)
	if err != nil {
		log.Fatal(err)
	}
	sealed, err := trust.Seal("text/plain", []byte("a head"), []*trust.PrivateKey{key})
	if err != nil {
		log.Fatal(err)
	}

	verifier, err := trust.NewVerifier(nil, "https://addons.example", trust.Settings{
		Keys:   trust.KeyFiles(string(key.Public().PEM())), // or the path of a .pub file
		Origin: "platform",
	})
	if err != nil {
		log.Fatal(err)
	}
	envelope, err := trust.Open(sealed, "text/plain")
	if err != nil {
		log.Fatal(err)
	}
	claims := trust.Claims{Origin: "platform", Channel: "stable", Sequence: 7}
	fmt.Println("accepted:", verifier.Check(envelope, "stable", claims) == nil)
	claims.Sequence = 6
	fmt.Println("stale:", errors.Is(verifier.Check(envelope, "stable", claims), trust.ErrStale))
	// Output:
	// accepted: true
	// stale: true
}
