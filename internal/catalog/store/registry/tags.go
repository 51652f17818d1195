package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/bundle"
)

// maxTagListBytes bounds a whole listing, however it is paged.
const maxTagListBytes = 64 << 20

var nextLink = regexp.MustCompile(`<([^>]+)>\s*;[^,]*rel="?next"?`)

// Tags lists a repository's tags from every page, sorted.
func (r *Remote) Tags(ctx context.Context, repo string) ([]string, error) {
	var tags []string
	seen, budget := map[string]bool{}, int64(maxTagListBytes)
	for target := "tags/list?n=1000"; ; {
		resp, data, err := r.read(ctx, request{repo: repo, target: target}, budget)
		if errors.Is(err, store.ErrNotFound) && len(seen) > 0 {
			return nil, fmt.Errorf("a later page of tags: %v", err) // not an empty repository
		} else if err != nil {
			return nil, err
		}
		var page struct{ Tags []string }
		if err := json.Unmarshal(data, &page); err != nil {
			return nil, fmt.Errorf("the tags of %s/%s: %w", r.registry, repo, err)
		}
		tags, budget = append(tags, page.Tags...), budget-max(int64(len(data)), 4096)
		link := nextLink.FindStringSubmatch(strings.Join(resp.Header.Values("Link"), ","))
		if link == nil {
			slices.Sort(tags)
			return slices.Compact(tags), nil
		}
		next, err := resp.Request.URL.Parse(link[1])
		if err != nil || seen[next.String()] || budget <= 0 {
			return nil, fmt.Errorf("%w: the pages of tags of %s/%s never end", bundle.ErrIntegrity, r.registry, repo)
		}
		target, seen[next.String()] = next.String(), true
	}
}
