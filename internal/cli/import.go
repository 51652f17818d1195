package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/source/importer"
	"bundlectl.dev/pkg/bundle"
)

// ImportReport is what `import -o json` prints.
type ImportReport struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	DryRun     bool   `json:"dryRun"`
	// Bundles are those taken, whether the catalog had them already or not.
	Bundles []publish.PushedBundle `json:"bundles"`
	// Skipped is what the source lists and was not taken.
	Skipped  []importer.Skip         `json:"skipped"`
	Channels []publish.ChannelReport `json:"channels"`
	Warnings []string                `json:"warnings"`
}

func init() { register(newImport) }

type importFlags struct {
	catalogFlag
	write          writeFlags
	source         sourceFlags
	opts           importer.Options
	strict, repack bool
}

func newImport(a *app) *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:     "import declarative|kops|cluster-bundle SOURCE CATALOG",
		GroupID: groupPublish,
		Short:   "Bring another tool's add-ons into a catalog",
		Long: `Publish the add-ons of another tool's catalog, and say what was skipped and why.
Running it again changes nothing.

  declarative     a directory with the channels/ and packages/ of an operator
                  built on kubebuilder-declarative-pattern; channels keep their names
  kops            an Addons file, its URL, or a directory of them; ranges are kept,
                  and entries of one version become its variants
  cluster-bundle  a Component, a Bundle, a builder of one, or a directory of them;
                  a Bundle becomes a set

For a live Helm release, see "bundlectl import helm".`,
		Example: `  bundlectl import declarative ./dashboard-operator ./catalog
  bundlectl import kops addons/metrics-server/addon.yaml oci://registry.example/addons
  bundlectl import cluster-bundle bundle-builder.yaml ./catalog --channel alpha --dry-run`,
		Args: takes(2, 3),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return importer.Formats(), cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), a, args) },
	}
	f.add(cmd)
	f.write.add(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.opts.Channels, "channel", nil,
		"add every bundle to this `channel`; repeatable (default: the source's own, or stable)")
	flags.StringVar(&f.opts.Version, "version", "",
		"the `version` of kops entries that have none (default: from their images)")
	flags.BoolVar(&f.strict, "strict", false, "fail, and write nothing, if anything would be skipped")
	flags.BoolVar(&f.repack, "repack", false, "if a version is taken by other content, use its next build number")
	f.source.addOutsideLinks(cmd)
	f.source.addConfigType(cmd)
	f.source.addPublicSecrets(cmd)
	cmd.AddCommand(newImportHelm(a))
	return cmd
}

func (f *importFlags) check(args []string) (address string, err error) {
	if !slices.Contains(importer.Formats(), args[0]) {
		return "", usagef("%q is not one of the formats %s", args[0], strings.Join(importer.Formats(), ", "))
	}
	if f.opts.Version != "" {
		if _, err := bundle.NormalizeVersion(f.opts.Version); err != nil {
			return "", usagef("--version: %w", err)
		}
	}
	if err := checkChannels(f.opts.Channels); err != nil {
		return "", err
	}
	return f.addressFrom(args[2:])
}

func (f *importFlags) run(ctx context.Context, a *app, args []string) error {
	address, err := f.check(args)
	if err != nil {
		return err
	}
	if f.opts.Source, err = f.source.options(a); err != nil {
		return err
	}
	plan, err := importer.Read(ctx, args[0], args[1], f.opts)
	if err != nil {
		return withPermissionFlag(err)
	}
	for i, skip := range plan.Skipped {
		plan.Skipped[i].Reason = withPermissionFlag(skip.Err).Error()
	}
	if f.strict && len(plan.Skipped) > 0 {
		var lines strings.Builder
		for _, skip := range plan.Skipped {
			fmt.Fprintf(&lines, "\n  %s: %s", skip.Item, skip.Reason)
		}
		return fmt.Errorf("nothing was written, as --strict allows no skips:%s", lines.String())
	}
	pushed := &publish.Report{DryRun: f.write.dryRun}
	if len(plan.Items) == 0 {
		pushed.Warnings = []string{"nothing could be taken, so nothing was written"}
	} else if err := f.write.write(ctx, a, address, func(w *publish.Writer) (err error) {
		pushed, err = plan.Publish(ctx, w, publish.PushOptions{Repack: f.repack}, f.write.force)
		return err
	}); err != nil {
		return err
	}
	for _, note := range plan.Notes {
		a.notef("%s", note)
	}
	if plan.Guessed {
		a.notef("--version sets the version of entries that have none")
	}
	a.warn(pushed.Warnings...)
	if plan.KeptOut {
		a.notef("--force enters bundles in a channel although it cannot meet their requirements")
	}
	report := ImportReport{
		APIVersion: document.APIVersion, Kind: "ImportReport", DryRun: pushed.DryRun,
		Bundles:  append([]publish.PushedBundle{}, pushed.Bundles...),
		Skipped:  append([]importer.Skip{}, plan.Skipped...),
		Channels: append([]publish.ChannelReport{}, pushed.Channels...),
		Warnings: append([]string{}, pushed.Warnings...),
	}
	return a.report(report, func(p *printer) {
		printPublished(p, pushed)
		for _, skip := range report.Skipped {
			p.linef("skipped %s (%s): %s", skip.Item, skip.Cause, skip.Reason)
		}
		p.linef("%s taken, %d skipped", count(len(report.Bundles), "bundle"), len(report.Skipped))
	})
}
