package channel

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// Index names the entry list of every add-on in a channel.
type Index struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// NewestKubernetes is the newest minor, such as 1.34, for which every
	// range in the channel was worked out.
	NewestKubernetes string `json:"newestKubernetes"`
	// Addons is sorted by name.
	Addons []Addon `json:"addons"`
	// Withdrawn holds the yanks that outlive their entries, and the purges.
	Withdrawn Withdrawals `json:"withdrawn,omitempty"`

	// Raw is the document as it is stored.
	Raw []byte `json:"-"`
}

// Addon is an index's line for one add-on.
type Addon struct {
	Name string `json:"name"`
	// Ref is the add-on's entry list.
	Ref
	// Groups are the API groups that some version's CRDs serve, so that the
	// provider of a custom kind is found without reading every list.
	Groups []string `json:"groups,omitempty"`
	// Requires are the add-ons that some version requires, so that dependencies
	// and dependants are found without reading every list.
	Requires []string `json:"requires,omitempty"`
}

// ParseIndex reads an index.
func ParseIndex(data []byte) (*Index, error) {
	x := &Index{Raw: data}
	if err := decode(data, "ChannelIndex", x); err != nil {
		return nil, err
	}
	return x, nil
}

// Addon returns the line for an add-on, or nil.
func (x *Index) Addon(name string) *Addon {
	i, found := slices.BinarySearchFunc(x.Addons, name, func(a Addon, name string) int {
		return strings.Compare(a.Name, name)
	})
	if !found {
		return nil
	}
	return &x.Addons[i]
}

// Newest returns NewestKubernetes as a version.
func (x *Index) Newest() kube.Version {
	v, _ := kube.ParseVersion(x.NewestKubernetes) // checked by ParseIndex
	return v
}

// Closure returns those of the named add-ons that the index has, and all that
// they may require, directly or not.
func (x *Index) Closure(addons []string) []string {
	var closure []string
	seen := map[string]bool{}
	for queue := slices.Clone(addons); len(queue) > 0; queue = queue[1:] {
		if a := x.Addon(queue[0]); a != nil && !seen[a.Name] {
			seen[a.Name] = true
			closure = append(closure, a.Name)
			queue = append(queue, a.Requires...)
		}
	}
	return closure
}

func (x *Index) check() error {
	if _, err := kube.ParseVersion(x.NewestKubernetes); err != nil {
		return err
	}
	for i, a := range x.Addons {
		if err := errors.Join(bundle.CheckName(a.Name), a.check()); err != nil {
			return err
		}
		if i > 0 && x.Addons[i-1].Name >= a.Name {
			return fmt.Errorf("add-on %q is out of order", a.Name)
		}
	}
	return x.Withdrawn.check()
}
