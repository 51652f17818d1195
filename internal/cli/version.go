package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/buildinfo"
	"bundlectl.dev/pkg/kube"
)

// VersionReport is what `version -o json` prints.
type VersionReport struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Version    string `json:"version"`
	// NewestKubernetes is the newest minor whose APIs this release knows.
	NewestKubernetes string `json:"newestKubernetes"`
	Go               string `json:"go"`
	Platform         string `json:"platform"`
}

func init() { register(newVersion) }

func newVersion(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this release and the newest Kubernetes that it knows",
		Args:  takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			r := VersionReport{
				APIVersion: document.APIVersion, Kind: "Version", Version: buildinfo.Version(),
				NewestKubernetes: kube.Minor(kube.NewestMinor()).String(),
				Go:               runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
			}
			return a.report(r, func(p *printer) {
				p.linef("bundlectl %s (%s, %s), knows Kubernetes up to %s",
					r.Version, r.Go, r.Platform, r.NewestKubernetes)
			})
		},
	}
}
