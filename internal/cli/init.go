package cli

import (
	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/source/pack"
)

// InitReport is what `init -o json` prints.
type InitReport struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// File is the bundlectl.yaml that was written.
	File    string `json:"file"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// Objects counts the objects that were found.
	Objects int `json:"objects"`
}

func init() { register(newInit) }

func newInit(a *app) *cobra.Command {
	var source sourceFlags
	cmd := &cobra.Command{
		Use:     "init [DIR]",
		GroupID: groupPublish,
		Short:   "Write a bundlectl.yaml from what is in a directory",
		Long: `Write a bundlectl.yaml for the manifests, kustomization or chart in DIR, by
default the current directory. A name and version that no flag gives are guessed
from the path, the labels and the images. An existing file is never replaced.`,
		Example: `  bundlectl init
  bundlectl init ./metallb --version 0.16.1 --kubernetes '>=1.25'
  bundlectl init ./platform --requires metallb@0.16.1 --requires 'cert-manager@^1.12'`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := source.options(a)
			if err != nil {
				return err
			}
			done, err := pack.Init(cmd.Context(), append(args, ".")[0], opts)
			if err != nil {
				return withSourceFlags(err)
			}
			for _, note := range done.Notes {
				a.notef("%s", note)
			}
			r := InitReport{
				APIVersion: document.APIVersion, Kind: "InitReport",
				File: done.Path, Name: done.Name, Version: done.Version, Objects: done.Objects,
			}
			return a.report(r, func(p *printer) {
				p.linef("wrote %s for %s@%s (%s): check its name, version and Kubernetes range",
					r.File, r.Name, r.Version, count(r.Objects, "object"))
			})
		},
	}
	source.addMetadata(cmd)
	source.addReading(cmd)
	return cmd
}
