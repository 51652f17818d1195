package mirror

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bundlectl.dev/pkg/bundle"
)

// attestedAnnotation names the platform's manifest that a build attestation is about.
const attestedAnnotation = "vnd.docker.reference.digest"

var platformPattern = regexp.MustCompile(`^[a-z0-9]+/[a-z0-9_]+(/[a-z0-9.]+)?$`)

func checkPlatform(platform string) error {
	if !platformPattern.MatchString(platform) {
		return fmt.Errorf("%q is not a platform: want OS/ARCH or OS/ARCH/VARIANT, such as linux/amd64", platform)
	}
	return nil
}

func platformName(p *ocispec.Platform) string {
	variant := p.Variant
	if variant == "" && p.Architecture == "arm64" { // the one that goes without saying
		variant = "v8"
	}
	return strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+variant, "/")
}

// filterPlatforms returns an index with only these platforms and their attestations. A
// manifest for one platform, or an index with nothing to drop, stays as it is.
func filterPlatforms(index bundle.Blob, platforms []string) (bundle.Blob, error) {
	// Read twice, so that fields which we do not know are kept.
	var fields map[string]json.RawMessage
	var raw []json.RawMessage
	var typed ocispec.Index
	if json.Unmarshal(index.Data, &fields) != nil || json.Unmarshal(fields["manifests"], &raw) != nil ||
		json.Unmarshal(fields["manifests"], &typed.Manifests) != nil {
		return index, nil
	}
	wanted := map[string]bool{}
	var offered []string
	for _, m := range typed.Manifests {
		if m.Platform == nil {
			wanted[string(m.Digest)] = true
		} else if name := platformName(m.Platform); m.Annotations[attestedAnnotation] == "" {
			offered = append(offered, name)
			if slices.ContainsFunc(platforms, func(p string) bool { return strings.HasPrefix(name+"/", p+"/") }) {
				wanted[string(m.Digest)] = true
			}
		}
	}
	var kept []json.RawMessage
	for i, m := range typed.Manifests {
		if wanted[string(m.Digest)] || wanted[m.Annotations[attestedAnnotation]] {
			kept = append(kept, raw[i])
		}
	}
	switch len(kept) {
	case len(raw):
		return index, nil
	case 0:
		return index, fmt.Errorf("it is not built for %s, only for %s",
			strings.Join(platforms, " or "), joinFirst(sorted(offered), 10))
	}
	var err error
	if fields["manifests"], err = json.Marshal(kept); err != nil {
		return index, err
	}
	data, err := json.Marshal(fields)
	return bundle.NewBlob(index.MediaType, data), err
}
