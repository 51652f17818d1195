package choose

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bundlectl.dev/internal/addon"
	"bundlectl.dev/pkg/channel"
)

// yankTimeout keeps a catalog that only the cluster can reach from holding up a report on health.
const yankTimeout = 10 * time.Second

// Yanked asks the channels that add-ons were installed from whether their
// versions have been yanked since. It returns what it found out, whatever the error.
func Yanked(ctx context.Context, records []addon.Record, sources Sources) (map[string]*channel.Yank, error) {
	var origins []Origin
	names, versions := map[Origin][]string{}, map[string]string{}
	for _, record := range records {
		origin := Origin{record.Catalog, record.Channel}
		if origin.Catalog == "" || origin.Channel == "" {
			continue
		}
		if names[origin] == nil {
			origins = append(origins, origin)
		}
		names[origin], versions[record.Name] = append(names[origin], record.Name), record.Version
	}
	yanks := map[string]*channel.Yank{}
	var errs []error
	for _, origin := range origins {
		ch, err := loadBriefly(ctx, sources, origin, names[origin])
		if err != nil {
			errs = append(errs, fmt.Errorf("channel %s of %s: %w", origin.Channel, origin.Catalog, err))
			continue
		}
		for _, name := range names[origin] {
			yanks[name] = ch.YankOf(name, versions[name])
		}
	}
	return yanks, errors.Join(errs...)
}

func loadBriefly(ctx context.Context, sources Sources, origin Origin, names []string) (*channel.Channel, error) {
	ctx, cancel := context.WithTimeout(ctx, yankTimeout)
	defer cancel()
	c, err := sources.Open(ctx, origin.Catalog)
	if err != nil {
		return nil, err
	}
	return c.Channel(ctx, origin.Channel, names...)
}
