package choose

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog/store/registry"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

// direct fetches an item that names its bundle. Naming it is a pin, so it may
// be a downgrade.
func (r *resolver) direct(ctx context.Context, item *addon.Item) error {
	field := item.SourceFields()[0]
	var (
		b      *bundle.Bundle
		source string
		reads  []manifest.ID
		err    error
	)
	switch field {
	case "path":
		source = item.Path
		if err = r.sources.Network.Policy.Allow(source); err == nil {
			b, err = r.fromPath(ctx, item, source, "")
		}
	case "url":
		source = transport.Redact(item.URL)
		b, err = r.fromURL(ctx, item, source)
	case "git":
		source = strings.TrimSuffix(transport.Redact(item.Git.URL)+"#"+item.Git.Ref, "#")
		b, err = r.fromGit(ctx, item)
	case "oci":
		source = transport.Redact(item.OCI)
		b, err = r.fromOCI(ctx, item.OCI)
	default:
		ref := item.ConfigMap.For(item.Name)
		source = "configmap:" + ref.Namespace + "/" + ref.Name
		b, reads, err = r.fromConfigMaps(ctx, ref)
	}
	if err == nil {
		err = r.checkDirect(item, b)
	}
	if err != nil {
		return item.Error(field, err)
	}
	a := r.addBundle(b, Origin{})
	a.Source, a.Reads = source, reads
	return nil
}

// checkUnbound keeps a direct reference from being the way round the keys that
// the policy binds to a catalog. A digest vouches for the content by itself.
func (r *resolver) checkUnbound(address string, pinned bool) error {
	if keys, _ := r.sources.Network.Policy.Binding(address); len(keys) > 0 && !pinned {
		return fmt.Errorf("%w: the policy requires signatures there, and a direct reference has none: "+
			"take it from the catalog's channel, or pin it by digest", trust.ErrUntrusted)
	}
	return nil
}

func (r *resolver) checkDirect(item *addon.Item, b *bundle.Bundle) error {
	config := b.Config
	switch {
	case config.Name != item.Name:
		return fmt.Errorf("the bundle there is %s: give the item that name", config.Name)
	case config.Version == addon.Unversioned && item.Version != "":
		return fmt.Errorf("the source declares no version to hold against %q: give the exact version that it is, "+
			"or none", item.Version)
	case !meets(config.Version, item.Version):
		return fmt.Errorf("%w: the bundle there is version %s, not %s",
			channel.ErrNothingFits, config.Version, item.Version)
	}
	return r.checkUpgrade(config)
}

// checkUpgrade holds a bundle that no channel has chosen to its upgradeFrom.
func (r *resolver) checkUpgrade(config bundle.Config) error {
	installed := knownVersion(r.installed[config.Name])
	if installed != "" && compareBases(config.Version, installed) > 0 && !meets(installed, config.UpgradeFrom) {
		return fmt.Errorf("%w: %s upgrades only from %s, and %s is installed: apply a version in between first",
			channel.ErrNothingFits, config.Version, config.UpgradeFrom, installed)
	}
	return nil
}

func meets(version, constraint string) bool {
	return addon.Record{Version: version}.Meets(bundle.Requirement{Version: constraint})
}

// defaultVersion is the version of a source that declares none.
func defaultVersion(i *addon.Item) string {
	constraint, _ := bundle.ParseConstraint(i.Version)
	if version, exact := constraint.Exact(); exact {
		return version
	}
	return addon.Unversioned
}

// fromPath packs a source. With a root, it is a checkout that must not reach outside itself.
func (r *resolver) fromPath(ctx context.Context, item *addon.Item, path, root string) (*bundle.Bundle, error) {
	opts, err := r.fetchOptions()
	if err != nil {
		return nil, err
	}
	opts.Root = root
	result, err := pack.Source(ctx, path,
		pack.Options{Name: item.Name, DefaultVersion: defaultVersion(item), Unpublished: true, Fetch: opts})
	if err != nil {
		return nil, err
	}
	var variants []*bundle.Bundle
	for _, variant := range result.All() {
		variants = append(variants, variant.Bundle)
	}
	return r.variantOf(variants)
}

// variantOf returns the variant for the cluster or, where none is asked, for the lock.
func (r *resolver) variantOf(variants []*bundle.Bundle) (*bundle.Bundle, error) {
	if len(variants) == 1 {
		return variants[0], nil
	}
	version := r.cluster.Kubernetes
	if version.IsZero() && r.Lock != nil {
		version, _ = kube.ParseVersion(r.Lock.Kubernetes) // with none, no variant is found
	}
	for _, b := range slices.Backward(variants) {
		if own, _ := kube.ParseRange(b.Config.Variant); own.Overlaps(version) { // it was checked with the config
			return b, nil
		}
	}
	return nil, fmt.Errorf("%w: it does not render for Kubernetes %s", channel.ErrNothingFits, version)
}

func (r *resolver) fromURL(ctx context.Context, item *addon.Item, shown string) (*bundle.Bundle, error) {
	if strings.HasPrefix(item.URL, "http://") && item.Digest == "" {
		return nil, errors.New("anyone on the way can change what plain http gives: use https, or add a digest")
	}
	if err := r.checkUnbound(item.URL, item.Digest != ""); err != nil {
		return nil, err
	}
	opts, err := r.fetchOptions()
	if err != nil {
		return nil, err
	}
	reader, err := fetch.New(opts)
	if err != nil {
		return nil, err
	}
	data, err := reader.Download(ctx, item.URL, item.Digest)
	if err != nil {
		return nil, err
	}
	if len(data) > 262 && string(data[257:262]) == "ustar" {
		variants, err := bundle.ReadVariants(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return r.variantOf(variants)
	}
	objects, err := manifest.Parse(shown, data)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 { // or the add-on would be pruned to nothing
		return nil, fmt.Errorf("%s holds no Kubernetes objects", shown)
	}
	return bundle.New(bundle.Metadata{Name: item.Name, Version: defaultVersion(item)}, objects, bundle.Options{})
}

func (r *resolver) fetchOptions() (fetch.Options, error) {
	client, err := r.sources.Network.HTTP("")
	return fetch.Options{HTTP: client, Policy: r.sources.Network.Policy}, err
}

var ociPattern = regexp.MustCompile(`^oci://([^/@]+)/([^:@]+)(?::([\w][\w.+-]*))?(?:@(sha256:[0-9a-f]{64}))?$`)

func (r *resolver) fromOCI(ctx context.Context, address string) (*bundle.Bundle, error) {
	parts := ociPattern.FindStringSubmatch(address)
	if parts == nil || parts[3]+parts[4] == "" {
		return nil, errors.New("write an OCI bundle as oci://HOST/PATH:VERSION or oci://HOST/PATH@DIGEST")
	}
	host, repo, reference := parts[1], parts[2], parts[4]
	if reference == "" {
		reference = bundle.Tag(parts[3])
	}
	if err := r.sources.Network.Policy.Allow("oci://" + host + "/" + repo); err != nil {
		return nil, err
	}
	if err := r.checkUnbound("oci://"+host+"/"+repo, parts[4] != ""); err != nil {
		return nil, err
	}
	opts, err := r.sources.Network.Registry()
	if err != nil {
		return nil, err
	}
	remote, err := registry.NewRemote(host, opts)
	if err != nil {
		return nil, err
	}
	top, err := remote.Manifest(ctx, repo, reference)
	if err != nil {
		return nil, err
	}
	if parts[4] != "" && digest.FromBytes(top.Data).String() != parts[4] {
		return nil, fmt.Errorf("%w: the registry gave another manifest than %s", bundle.ErrIntegrity, parts[4])
	}
	return bundle.Load(ctx, top.Descriptor, func(ctx context.Context, d ocispec.Descriptor) ([]byte, error) {
		if d.Digest == top.Digest {
			return top.Data, nil
		}
		blob, err := remote.Blob(ctx, repo, d.Digest)
		if err != nil {
			return nil, err
		}
		return layout.ReadAll(bundle.Verified(blob, d), d.Size)
	})
}

func (r *resolver) fromConfigMaps(
	ctx context.Context, ref addon.ConfigMapRef,
) (b *bundle.Bundle, reads []manifest.ID, err error) {
	if err := r.sources.Network.Policy.Allow("configmap://" + ref.Namespace + "/" + ref.Name); err != nil {
		return nil, nil, err
	}
	if r.cluster.ConfigMaps == nil {
		return nil, nil, errors.New("it is kept in ConfigMaps, and there is no cluster to read them from")
	}
	b, names, err := ref.Load(ctx, r.cluster.ConfigMaps)
	for _, name := range names {
		reads = append(reads, manifest.ID{Kind: "ConfigMap", Namespace: ref.Namespace, Name: name})
	}
	return b, reads, err
}
