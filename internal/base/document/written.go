// Package document reads and writes the project's versioned documents. Files
// that people type are read strictly; files that programs write are read
// leniently, so that an older reader can follow a newer writer. What the
// documents mean is left to the packages that own them.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// APIVersion is the format version that every document carries.
const APIVersion = "bundlectl.dev/v1"

// ErrNewer marks a document that a later release wrote and this one cannot
// read, or cannot rewrite without loss.
var ErrNewer = errors.New("upgrade bundlectl")

// Marshal encodes a document that programs read. The same value always gives
// the same bytes, so a document's digest can stand for its content.
func Marshal(doc any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false) // ranges are full of < and >
	if err := enc.Encode(doc); err != nil {
		return nil, fmt.Errorf("encode %T: %w", doc, err)
	}
	return buf.Bytes(), nil
}

// Unmarshal decodes a JSON document that a program wrote, passing over fields
// that it does not know.
func Unmarshal(data []byte, kind string, into any) error {
	var header struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("not a %s document: %w", kind, err)
	}
	if err := checkHeader(header.APIVersion, header.Kind, kind); err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("malformed %s document: %w", kind, err)
	}
	return nil
}

// CheckRewritable fails if data has a field that the type of into lacks:
// writing the document again would drop what a later release put there.
func CheckRewritable(data []byte, kind string, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil {
		return fmt.Errorf("rewriting this %s would lose what a newer release wrote in it (%w): %w", kind, err, ErrNewer)
	}
	return nil
}

func checkHeader(apiVersion, kind, want string) error {
	switch {
	case apiVersion == "":
		return fmt.Errorf("no apiVersion: a %s starts with \"apiVersion: %s\"", want, APIVersion)
	case apiVersion != APIVersion && strings.HasPrefix(apiVersion, "bundlectl.dev/"):
		return fmt.Errorf("apiVersion %q is not one that this release reads (%s): %w", apiVersion, APIVersion, ErrNewer)
	case apiVersion != APIVersion:
		return fmt.Errorf("apiVersion is %q, want %q", apiVersion, APIVersion)
	case kind != want:
		return fmt.Errorf("kind is %q, want %q", kind, want)
	}
	return nil
}
