// Package helm reads the records that Helm keeps of its releases, for moving away from it.
package helm

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/pkg/manifest"
)

// The annotations by which Helm marks a release's objects.
const (
	NameAnnotation      = "meta.helm.sh/release-name"
	NamespaceAnnotation = "meta.helm.sh/release-namespace"
)

const maxRecord = 64 << 20

// Release is one revision of a Helm release.
type Release struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Revision  int    `json:"version"`
	Info      struct {
		Status string `json:"status"`
	} `json:"info"`
	Chart Chart `json:"chart"`
	// Values are those that the user gave.
	Values   map[string]any `json:"config"`
	Manifest string         `json:"manifest"`
	Hooks    []struct {
		Manifest string `json:"manifest"`
	} `json:"hooks"`
}

// Chart is a chart as a release records it: without its subcharts, and without its repository.
type Chart struct {
	Metadata  map[string]any `json:"metadata"`
	Values    map[string]any `json:"values"`
	Schema    []byte         `json:"schema"`
	Templates []File         `json:"templates"`
	Files     []File         `json:"files"`
}

// File is a file of a chart.
type File struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// Name returns the chart's name.
func (c Chart) Name() string { return c.text("name") }

// Version returns the chart's version.
func (c Chart) Version() string { return c.text("version") }

func (c Chart) text(key string) string {
	text, _ := c.Metadata[key].(string)
	return text
}

func (r *Release) String() string { return fmt.Sprintf("Helm release %q", r.Namespace+"/"+r.Name) }

// Objects returns what the release installed, but for hooks. Helm puts those with no namespace in the release's.
func (r *Release) Objects() ([]manifest.Object, error) {
	return manifest.Parse(r.String(), []byte(r.Manifest))
}

// List returns the current revision of each release in a namespace, or in all.
// That is the deployed one, or else the last. A name limits the list to one release.
func List(ctx context.Context, c client.Reader, namespace, name string) ([]*Release, error) {
	wanted := labels.Set{"owner": "helm"}
	if name != "" {
		wanted["name"] = name
	}
	current, _ := labels.NewRequirement("status", selection.NotIn, []string{"superseded", "uninstalled"})
	selector := client.MatchingLabelsSelector{Selector: wanted.AsSelector().Add(*current)}
	var records corev1.SecretList
	if err := c.List(ctx, &records, client.InNamespace(namespace), selector); err != nil {
		return nil, fmt.Errorf("list Helm's releases: %w", err)
	}
	var releases []*Release
	for _, record := range records.Items {
		r, err := decode(record.Data["release"])
		if err != nil {
			return nil, fmt.Errorf("the Secret %s/%s is no record of a Helm release: %w", record.Namespace, record.Name, err)
		}
		i := slices.IndexFunc(releases, func(other *Release) bool { return other.String() == r.String() })
		if i < 0 {
			releases = append(releases, r)
		} else if r.outranks(releases[i]) {
			releases[i] = r
		}
	}
	return releases, nil
}

func (r *Release) outranks(other *Release) bool {
	if deployed := r.Info.Status == "deployed"; deployed != (other.Info.Status == "deployed") {
		return deployed
	}
	return r.Revision > other.Revision
}

func decode(record []byte) (*Release, error) {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record)))
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(io.LimitReader(unzipped, maxRecord))
	decoder.UseNumber() // or a large integer would be written out with an exponent
	r := &Release{}
	return r, decoder.Decode(r)
}
