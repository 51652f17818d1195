package helm

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/trust"
)

// Download returns the archive of a chart in a repository.
// `helm pull` could, but it would follow
// redirects and an index's addresses past the source policy.
func Download(ctx context.Context, r *fetch.Reader, s Source) ([]byte, error) {
	if err := r.Policy.Allow(s.Repo); err != nil {
		return nil, err
	}
	download := fromIndex
	if strings.HasPrefix(s.Repo, "oci://") {
		download = fromRegistry
	} else if !fetch.IsURL(s.Repo) {
		return nil, fmt.Errorf("repo %q must start with https:// or oci://", transport.Redact(s.Repo))
	}
	archive, err := download(ctx, r, s)
	if err != nil {
		return nil, err
	}
	return archive, fetch.CheckPin(fmt.Sprintf("chart %s %s", s.Chart, s.Version), archive, s.SHA256)
}

// indexEntry is one version of a chart in a repository's index.yaml.
type indexEntry struct {
	Version string   `json:"version"`
	URLs    []string `json:"urls"`
	Digest  string   `json:"digest"`
}

func fromIndex(ctx context.Context, r *fetch.Reader, s Source) ([]byte, error) {
	repo, err := url.Parse(s.Repo)
	if err != nil {
		return nil, fmt.Errorf("repo %s is not a valid URL", transport.Redact(s.Repo))
	}
	if repo.User == nil {
		repo.User = repositoryLogin(ctx, s.Repo)
	}
	indexURL := repo.JoinPath("index.yaml")
	index, err := r.Separate().Download(ctx, indexURL.String(), "")
	if err != nil {
		return nil, err
	}
	entry, err := findInIndex(transport.Redact(indexURL.String()), index, s)
	if err != nil {
		return nil, err
	}
	// A relative address keeps the repository's login; one with a host does not.
	address, err := indexURL.Parse(entry.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("%s gives chart %s an address that is not a URL", transport.Redact(indexURL.String()), s.Chart)
	}
	if address.User == nil && address.Scheme == repo.Scheme && address.Host == repo.Host {
		address.User = repo.User
	}
	if err := trust.AllowReference(s.Repo, address.String()); err != nil {
		return nil, err
	}
	if address.Scheme == "oci" { // some indexes only point at a registry
		chart, _, _ := strings.Cut(address.Path[strings.LastIndexByte(address.Path, '/')+1:], ":")
		address.Path = address.Path[:max(0, strings.LastIndexByte(address.Path, '/'))]
		return Download(ctx, r, Source{Chart: chart, Repo: address.String(), Version: entry.Version})
	}
	return r.Download(ctx, address.String(), entry.Digest)
}

func findInIndex(name string, index []byte, s Source) (indexEntry, error) {
	var entries []indexEntry
	for root, err := range document.Nodes(name, index) {
		if node := document.Field(document.Field(root, "entries"), s.Chart); node != nil {
			_, err = document.Decode(name, node, &entries)
		}
		if err != nil {
			return indexEntry{}, err
		}
	}
	if len(entries) == 0 {
		return indexEntry{}, fmt.Errorf("%s lists no chart %q", name, s.Chart)
	}
	var versions []string
	for _, entry := range entries {
		if strings.TrimPrefix(entry.Version, "v") == strings.TrimPrefix(s.Version, "v") && len(entry.URLs) > 0 {
			return entry, nil
		}
		versions = append(versions, entry.Version)
	}
	return indexEntry{}, fmt.Errorf("%s has no version %q of %s: give an exact one, such as %s", name, s.Version, s.Chart, strings.Join(versions[:min(5, len(versions))], ", "))
}

const chartLayerType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

func fromRegistry(ctx context.Context, r *fetch.Reader, s Source) ([]byte, error) {
	var nameOpts []name.Option
	if r.PlainHTTP {
		nameOpts = append(nameOpts, name.Insecure)
	}
	address := strings.TrimSuffix(strings.TrimPrefix(s.Repo, "oci://"), "/") + "/" + s.Chart + ":" + bundle.Tag(s.Version)
	tag, err := name.NewTag(address, nameOpts...)
	if err != nil {
		return nil, fmt.Errorf("%s is not the address of a chart with an exact version (sign in with `helm registry login`, not in the URL)", transport.Redact("oci://"+address))
	}
	failed := func(err error) ([]byte, error) { return nil, fmt.Errorf("fetch oci://%s: %w", address, err) }
	login := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if auth := registryLogin(ctx, tag.RegistryStr()); auth != nil {
		login = remote.WithAuth(auth)
	}
	opts := []remote.Option{remote.WithContext(ctx), login, remote.WithTransport(schemeGuard{r}), remote.WithRetryBackoff(remote.Backoff{Steps: 1})}
	found, err := remote.Get(tag, opts...)
	if err != nil {
		return failed(err)
	}
	var m ocispec.Manifest
	if err := json.Unmarshal(found.Manifest, &m); err != nil {
		return failed(err)
	}
	for _, d := range m.Layers {
		if d.MediaType != chartLayerType || d.Digest.Validate() != nil || d.Digest.Algorithm() != digest.SHA256 {
			continue
		}
		layer, err := remote.Layer(tag.Digest(d.Digest.String()), opts...)
		if err != nil {
			return failed(err)
		}
		body, err := layer.Compressed()
		if err != nil {
			return failed(err)
		}
		defer body.Close()
		return r.ReadAll("oci://"+address, bundle.Verified(body, d), d.Size)
	}
	return failed(errors.New("it is not a Helm chart"))
}

// schemeGuard stops the registry client from trying plain http on private
// networks, which it does unasked, and from being redirected to it.
type schemeGuard struct{ *fetch.Reader }

func (g schemeGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.CheckScheme(req.URL); err != nil {
		return nil, err
	}
	if req.Response != nil {
		if err := trust.AllowReference(req.Response.Request.URL.String(), req.URL.String()); err != nil {
			return nil, err
		}
	}
	if g.HTTP.Transport == nil {
		return http.DefaultTransport.RoundTrip(req)
	}
	return g.HTTP.Transport.RoundTrip(req)
}

// helmSettings reads the file that a helm setting names into a struct. Most
// users have no such file, and then there is no login.
func helmSettings(ctx context.Context, setting string, into any) {
	path, err := exec.CommandContext(ctx, "helm", "env", setting).Output()
	if err != nil {
		return
	}
	data, _ := os.ReadFile(strings.TrimSpace(string(path)))
	for node, err := range document.Nodes(setting, data) {
		if err == nil {
			_, _ = document.Decode(setting, node, into)
		}
	}
}

// repositoryLogin returns what `helm repo add` stored for a repository.
func repositoryLogin(ctx context.Context, repo string) *url.Userinfo {
	var file struct {
		Repositories []struct {
			URL      string `json:"url"`
			Username string `json:"username"`
			Password string `json:"password"`
		} `json:"repositories"`
	}
	helmSettings(ctx, "HELM_REPOSITORY_CONFIG", &file)
	for _, r := range file.Repositories {
		if strings.TrimSuffix(r.URL, "/") == strings.TrimSuffix(repo, "/") && r.Username != "" {
			return url.UserPassword(r.Username, r.Password)
		}
	}
	return nil
}

// registryLogin returns what `helm registry login` stored for a host.
func registryLogin(ctx context.Context, host string) authn.Authenticator {
	var file struct {
		Auths map[string]struct {
			Auth string `json:"auth"`
		} `json:"auths"`
	}
	helmSettings(ctx, "HELM_REGISTRY_CONFIG", &file)
	pair, _ := base64.StdEncoding.DecodeString(file.Auths[host].Auth)
	if user, password, found := strings.Cut(string(pair), ":"); found {
		return &authn.Basic{Username: user, Password: password}
	}
	return nil
}
