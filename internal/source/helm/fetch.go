package helm

import (
	"context"
	"fmt"
	"strings"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/source/fetch"
)

// repository is a place that holds charts. `helm pull` could read one, but it
// would follow redirects and an index's addresses past the source policy.
type repository interface {
	versions(ctx context.Context, chart string) ([]string, error)
	download(ctx context.Context, chart, version string) ([]byte, error)
}

func openRepository(ctx context.Context, r *fetch.Reader, address string) (repository, error) {
	address = r.ChartSources.Rewrite(address)
	if err := r.Policy.Allow(address); err != nil {
		return nil, err
	}
	switch {
	case strings.HasPrefix(address, "oci://"):
		return ociRepository{r, address}, nil
	case fetch.IsURL(address):
		return openIndexed(ctx, r, address)
	}
	return nil, fmt.Errorf("repo %q must start with https:// or oci://", transport.Redact(address))
}

// Download returns the archive of a chart in a repository.
func Download(ctx context.Context, r *fetch.Reader, s Source) ([]byte, error) {
	repo, err := openRepository(ctx, r, s.Repo)
	if err != nil {
		return nil, err
	}
	archive, err := repo.download(ctx, s.Chart, s.Version)
	if err != nil {
		return nil, err
	}
	return archive, fetch.CheckPin(fmt.Sprintf("chart %s %s", s.Chart, s.Version), archive, s.SHA256)
}

// Versions lists a chart's versions as its repository spells them, in no order.
func Versions(ctx context.Context, r *fetch.Reader, address, chart string) ([]string, error) {
	repo, err := openRepository(ctx, r, address)
	if err != nil {
		return nil, err
	}
	return repo.versions(ctx, chart)
}
