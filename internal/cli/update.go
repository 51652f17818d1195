package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/addon/diff"
	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/base/parallel"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/internal/source/update"
	"bundlectl.dev/pkg/bundle"
)

func init() { register(newUpdate) }

// UpdateReport is what `update` found and did.
type UpdateReport struct {
	APIVersion string        `json:"apiVersion"`
	Kind       string        `json:"kind"`
	DryRun     bool          `json:"dryRun,omitempty"`
	Files      []UpdatedFile `json:"files"`
}

// UpdatedFile is one bundlectl.yaml.
type UpdatedFile struct {
	Path string `json:"path"`
	// Followed counts the sources that have an upstream to ask.
	Followed int `json:"followed"`
	// Moves is absent if every source is at its newest release.
	Moves []update.Move `json:"moves,omitempty"`
	// Error says why the file was left as it is.
	Error    string   `json:"error,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	changes *diff.Report
}

type updateFlags struct {
	sourceFlags
	dryRun, exitCode bool
	format           string
}

func newUpdate(a *app) *cobra.Command {
	var f updateFlags
	cmd := &cobra.Command{
		Use:     "update [SOURCE...]",
		GroupID: groupPublish,
		Short:   "Move bundlectl.yaml files to upstream's newest releases",
		Long: `Find the newest release of each chart and versioned URL within its "follow" range:
by default the same major version, and no pre-release. If it packs, rewrite the
version and sha256 in place, keeping comments and layout.

A SOURCE is a file, or a directory that stands for every bundlectl.yaml below it.
The default is the current directory. A file whose upstream fails is left as it
is, the others go on, and the exit status is 1.`,
		Example: `  bundlectl update recipes --dry-run --exit-code
  bundlectl update recipes -o markdown > pull-request.md`,
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), a, args) },
	}
	f.addFetching(cmd)
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "list the newer releases, and change no file")
	cmd.Flags().BoolVar(&f.exitCode, "exit-code", false, "exit with status 1 if there is a newer release")
	cmd.Flags().StringVarP(&f.format, "output", "o", "text",
		"the report's `format`: text, json, or markdown for a pull request")
	return cmd
}

func (f *updateFlags) run(ctx context.Context, a *app, sources []string) error {
	if f.format != "markdown" && a.output.Set(f.format) != nil {
		return usagef("--output: want text, json or markdown")
	}
	opts, err := f.options(a)
	if err != nil {
		return err
	}
	if len(sources) == 0 {
		sources = []string{"."}
	}
	var paths []string
	for _, source := range sources {
		found, err := update.Find(source)
		if err != nil {
			return err
		}
		paths = append(paths, found...)
	}
	slices.Sort(paths)
	r := &UpdateReport{APIVersion: document.APIVersion, Kind: "UpdateReport", DryRun: f.dryRun}
	r.Files, err = parallel.Map(ctx, slices.Compact(paths), min(4, runtime.GOMAXPROCS(0)),
		func(ctx context.Context, path string) (UpdatedFile, error) {
			file := UpdatedFile{Path: path}
			if err := f.update(ctx, &file, opts); err != nil {
				file.Error = withHints(withSourceFlags(err))
			}
			return file, ctx.Err()
		})
	if err != nil {
		return err
	}
	print := printUpdates
	if f.format == "markdown" {
		print = printUpdatesAsMarkdown
	}
	if err := a.report(r, func(p *printer) { print(p, r) }); err != nil {
		return err
	}
	return f.outcome(a, r)
}

func (f *updateFlags) update(ctx context.Context, result *UpdatedFile, opts pack.Options) error {
	file, err := update.Check(ctx, result.Path, opts)
	if err != nil {
		return err
	}
	result.Followed, result.Moves = file.Followed, file.Moves
	if len(file.Moves) == 0 || f.dryRun && f.format != "markdown" {
		return nil
	}
	next, err := file.PackNew(ctx)
	if err != nil {
		return err
	}
	if warning := file.UnmovedVersion(next); warning != "" {
		result.Warnings = append(result.Warnings, warning)
	}
	if f.format == "markdown" {
		if result.changes, err = compareWithOld(ctx, file, next); err != nil {
			result.Warnings = append(result.Warnings, "the old release cannot be compared: "+err.Error())
		}
	}
	if f.dryRun {
		return nil
	}
	return file.Save()
}

func compareWithOld(ctx context.Context, file *update.File, next *pack.Result) (*diff.Report, error) {
	old, err := file.PackOld(ctx)
	if err != nil {
		return nil, err
	}
	side := func(r *pack.Result) diff.Side {
		label := r.Bundle.Config.Name + "@" + bundle.BaseVersion(r.Bundle.Config.Version)
		return diff.Side{Label: label, Bundle: r.Bundle, Kubernetes: offeredRange(r)}
	}
	return diff.Compare(side(old), side(next))
}

func (f *updateFlags) outcome(a *app, r *UpdateReport) error {
	var failures []error
	moved := false
	for _, file := range r.Files {
		for _, warning := range file.Warnings {
			a.warn(file.Path + ": " + warning)
		}
		if file.Error != "" {
			failures = append(failures, fmt.Errorf("%s is left as it is: %s", file.Path, file.Error))
		}
		moved = moved || len(file.Moves) > 0
	}
	if len(failures) == 0 && moved && f.exitCode {
		return errors.New("upstream has newer releases")
	}
	return errors.Join(failures...)
}
