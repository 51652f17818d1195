package channel

import (
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
)

// Role says who writes a catalog.
type Role string

const (
	// Origin is a catalog that publishers write.
	Origin Role = "origin"
	// Mirror is a copy, whole or in part, that only mirroring writes.
	Mirror Role = "mirror"
)

// Catalog describes a place that holds bundles and channels. Nothing in it is
// signed, and nothing that is trusted depends on it.
type Catalog struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Role       Role   `json:"role"`
	// Origin is the name that new channels' heads will carry.
	Origin string `json:"origin,omitempty"`
	// Channels is sorted. A channel is listed before its first head is written,
	// so a listed one may have none.
	Channels []string `json:"channels"`
	// Purged lists the versions that publishers may never push again.
	Purged Withdrawals `json:"purged,omitempty"`
	// PurgedYAML identifies their manifests, so that none returns as another build.
	PurgedYAML []digest.Digest `json:"purgedYAML,omitempty"`

	// Raw is the document as it is stored.
	Raw []byte `json:"-"`
}

// ParseCatalog reads a catalog.json.
func ParseCatalog(data []byte) (*Catalog, error) {
	c := &Catalog{Raw: data}
	if err := decode(data, "Catalog", c); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Catalog) check() error {
	var err error
	if c.Role != Origin && c.Role != Mirror {
		err = fmt.Errorf("role %q is neither origin nor mirror", c.Role)
	}
	for _, name := range c.Channels {
		err = errors.Join(err, CheckName(name))
	}
	return errors.Join(err, c.Purged.check())
}
