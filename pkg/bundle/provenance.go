package bundle

import (
	"fmt"

	"github.com/opencontainers/go-digest"
)

// Provenance says what a bundle was packed from. It is no part of the content:
// [Config.Same] passes over it.
type Provenance struct {
	// Sources lists the charts and URLs. Local manifests are not listed.
	Sources []Source `json:"sources,omitempty"`
	// Inputs is a digest of all that was rendered, and of the metadata.
	Inputs digest.Digest `json:"inputs"`
	// Bundles counts the variants that those inputs gave, this one included.
	Bundles int `json:"bundles"`
}

// Source is a chart or a URL that a bundle came from.
type Source struct {
	// Chart and Version name a Helm chart.
	Chart   string `json:"chart,omitempty"`
	Version string `json:"version,omitempty"`
	// URL is the manifest's address or the chart's repository, with no login or query. A local chart has none.
	URL string `json:"url,omitempty"`
	// SHA256 is the hash of a manifest, or the pin of a chart.
	SHA256 string `json:"sha256,omitempty"`
}

// String describes the source in a line.
func (s Source) String() string {
	switch {
	case s.Chart == "":
		return s.URL
	case s.URL == "":
		return fmt.Sprintf("local chart %s %s", s.Chart, s.Version)
	}
	return fmt.Sprintf("chart %s %s from %s", s.Chart, s.Version, s.URL)
}
