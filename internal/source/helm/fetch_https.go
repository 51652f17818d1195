package helm

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"strings"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/pkg/trust"
)

// indexedRepository is an http(s) repository with an index.yaml.
type indexedRepository struct {
	reader *fetch.Reader
	index  *url.URL
	// loginEverywhere sends the login to any host that the index names.
	loginEverywhere bool
}

func openIndexed(ctx context.Context, r *fetch.Reader, address string) (repository, error) {
	base, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("repo %s is not a valid URL", transport.Redact(address))
	}
	added, err := addedRepository(ctx, address)
	if err != nil {
		return nil, err
	}
	if base.User == nil && added.Username != "" {
		base.User = url.UserPassword(added.Username, added.Password)
	}
	r = r.Separate()
	if added.CAFile != "" || added.CertFile != "" {
		tls := transport.Options{Policy: r.Policy, CAFile: added.CAFile, CertFile: added.CertFile,
			KeyFile: added.KeyFile}
		if r.HTTP, err = transport.New(tls); err != nil {
			return nil, fmt.Errorf("helm's repository %s: %w", added.Name, err)
		}
	}
	return indexedRepository{r, base.JoinPath("index.yaml"), added.PassCredentialsAll}, nil
}

func (x indexedRepository) name() string { return transport.Redact(x.index.String()) }

func (x indexedRepository) entries(ctx context.Context, chart string) ([]indexEntry, error) {
	body, err := x.reader.Stream(ctx, x.index.String())
	if err != nil {
		return nil, err
	}
	defer body.Close()
	entries, err := chartEntries(x.name(), body, chart, func() ([]byte, error) {
		return x.reader.Separate().Download(ctx, x.index.String(), "")
	})
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("%s lists no chart %q", x.name(), chart)
	}
	return entries, err
}

func (x indexedRepository) versions(ctx context.Context, chart string) ([]string, error) {
	entries, err := x.entries(ctx, chart)
	return versionsOf(entries), err
}

func versionsOf(entries []indexEntry) (versions []string) {
	for _, entry := range entries {
		if len(entry.URLs) > 0 {
			versions = append(versions, entry.Version)
		}
	}
	return versions
}

func (x indexedRepository) download(ctx context.Context, chart, version string) ([]byte, error) {
	entries, err := x.entries(ctx, chart)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.TrimPrefix(entry.Version, "v") == strings.TrimPrefix(version, "v") && len(entry.URLs) > 0 {
			return x.archive(ctx, entry)
		}
	}
	versions := versionsOf(entries)
	return nil, fmt.Errorf("%s has no version %q of %s: give an exact one, such as %s",
		x.name(), version, chart, strings.Join(versions[:min(5, len(versions))], ", "))
}

// archive checks no digest from the index. Nor does Helm, so many repositories
// have stale ones, and whoever can change the archive can change the index too.
func (x indexedRepository) archive(ctx context.Context, entry indexEntry) ([]byte, error) {
	listed, err := url.Parse(entry.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("%s gives version %s an address that is not a URL", x.name(), entry.Version)
	}
	address := x.index.ResolveReference(listed)
	if err := trust.AllowReference(x.index.String(), address.String()); err != nil {
		return nil, err
	}
	if address.Scheme == "oci" { // some indexes only point at a registry
		folder, file := path.Split(address.Path)
		chart, _, _ := strings.Cut(file, ":")
		address.Path = strings.TrimSuffix(folder, "/")
		return Download(ctx, x.reader, Source{Chart: chart, Repo: address.String(), Version: entry.Version})
	}
	if !listed.IsAbs() && listed.Host == "" {
		address.RawQuery = x.index.RawQuery // which may be an access token
	} else if address, err = url.Parse(x.reader.ChartSources.Rewrite(address.String())); err != nil {
		return nil, err
	}
	if address.User == nil && (x.loginEverywhere || address.Scheme == x.index.Scheme && address.Host == x.index.Host) {
		address.User = x.index.User
	}
	return x.reader.Download(ctx, address.String(), "")
}
