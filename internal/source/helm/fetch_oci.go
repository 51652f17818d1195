package helm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
)

const chartLayerType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

// ociRepository is a path in a registry, below which each chart has a repository.
type ociRepository struct {
	reader  *fetch.Reader
	address string
}

func (o ociRepository) open(ctx context.Context, chart string) (name.Repository, []remote.Option, error) {
	address := strings.TrimSuffix(o.address, "/") + "/" + chart
	repo, err := name.NewRepository(strings.TrimPrefix(address, "oci://"), o.reader.NameOptions()...)
	if err != nil {
		return repo, nil, fmt.Errorf("%s is not the address of a chart (sign in with `helm registry login`, not in "+
			"the URL)",
			transport.Redact(address))
	}
	logins := authn.NewMultiKeychain(registryLogins{ctx}, authn.DefaultKeychain)
	return repo, o.reader.RegistryOptions(ctx, logins), nil
}

func (o ociRepository) versions(ctx context.Context, chart string) ([]string, error) {
	repo, opts, err := o.open(ctx, chart)
	if err != nil {
		return nil, err
	}
	tags, err := remote.List(repo, opts...)
	if err != nil {
		return nil, fmt.Errorf("list the tags of oci://%s: %w", repo, err)
	}
	for i, tag := range tags {
		tags[i] = strings.ReplaceAll(tag, "_", "+")
	}
	return tags, nil
}

func (o ociRepository) download(ctx context.Context, chart, version string) ([]byte, error) {
	repo, opts, err := o.open(ctx, chart)
	if err != nil {
		return nil, err
	}
	tag, err := name.NewTag(repo.Name()+":"+bundle.Tag(version), o.reader.NameOptions()...)
	if err != nil {
		return nil, fmt.Errorf("%q is not an exact version of oci://%s", version, repo)
	}
	archive, err := o.pull(tag, opts)
	if err != nil {
		return nil, fmt.Errorf("fetch oci://%s: %w", tag, err)
	}
	return archive, nil
}

func (o ociRepository) pull(tag name.Tag, opts []remote.Option) ([]byte, error) {
	found, err := remote.Get(tag, opts...)
	if err != nil {
		return nil, err
	}
	var m ocispec.Manifest
	if err := json.Unmarshal(found.Manifest, &m); err != nil {
		return nil, err
	}
	for _, d := range m.Layers {
		if d.MediaType != chartLayerType || d.Digest.Validate() != nil || d.Digest.Algorithm() != digest.SHA256 {
			continue
		}
		layer, err := remote.Layer(tag.Digest(d.Digest.String()), opts...)
		if err != nil {
			return nil, err
		}
		body, err := layer.Compressed()
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return o.reader.ReadAll("the chart", bundle.Verified(body, d), d.Size)
	}
	return nil, errors.New("it is not a Helm chart")
}
