package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
)

// sourceFlags say how a source is read, and what it is declared to be.
type sourceFlags struct {
	opts         pack.Options
	chartSources []string
}

// add registers every flag, for commands that make a bundle to keep.
func (f *sourceFlags) add(cmd *cobra.Command) {
	f.addMetadata(cmd)
	f.addReading(cmd)
	cmd.Flags().StringVar(&f.opts.SHA256, "sha256", "", "the `hash` that a URL source must have")
	cmd.Flags().BoolVar(&f.opts.PinImages, "pin-images", false,
		"add each image's digest to its tag, so that a signature covers the images")
	f.addConfigType(cmd)
	f.addPublicSecrets(cmd)
}

func (f *sourceFlags) addPublicSecrets(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.opts.PublicSecrets, "public-secret", nil,
		"publish the Secret of this `name` although it looks private; repeatable")
}

func (f *sourceFlags) addConfigType(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.opts.StandardConfigType, "standard-config-type", false,
		"use only the media types of an image, for registries that refuse others")
}

func (f *sourceFlags) addMetadata(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.opts.Name, "name", "", "the add-on's `name`")
	flags.StringVar(&f.opts.Version, "version", "", "the add-on's `version`")
	flags.StringVar(&f.opts.Kubernetes, "kubernetes", "",
		"the `range` of Kubernetes versions that it supports, such as '>=1.25'")
	flags.StringArrayVar(&f.opts.Requires, "requires", nil, "an add-on to install first, as `NAME[@RANGE]`; repeatable")
}

// addReading registers only the flags that decide which objects a source has.
func (f *sourceFlags) addReading(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.opts.Exclude, "exclude", nil, "leave out the files that match this `glob`; repeatable")
	flags.StringArrayVar(&f.opts.Values, "values", nil, "values `file` for a Helm chart; repeatable")
	flags.StringVar(&f.opts.Namespace, "namespace", "", "`name` of the namespace for a Helm chart's objects")
	flags.BoolVar(&f.opts.CreateNamespace, "create-namespace", false, "add a Helm chart's namespace to the bundle")
	f.addFetching(cmd)
}

// addFetching registers the flags that say what may be fetched, and from where.
func (f *sourceFlags) addFetching(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.chartSources, "chart-source", nil,
		"fetch charts through a proxy, as `OLD=NEW` for the start of an address; repeatable ($BUNDLECTL_CHART_SOURCE)")
	flags.BoolVar(&f.opts.Fetch.AllowRemoteBases, "allow-remote-bases", false,
		"let a kustomization name URLs and git repositories")
	f.addOutsideLinks(cmd)
}

func (f *sourceFlags) addOutsideLinks(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.opts.Fetch.AllowOutsideLinks, "allow-outside-links", false,
		"follow symbolic links and file references that leave the source")
}

func (f *sourceFlags) options(a *app) (opts pack.Options, err error) {
	if err := f.opts.Check(); err != nil {
		return opts, usageError{withSourceFlags(err)}
	}
	opts = f.opts
	opts.Stdin, opts.Fetch.PlainHTTP = a.stdin, a.plainHTTP
	opts.Fetch.CAFile = flagOrEnv(a.caFile, "CA_FILE")
	proxies := f.chartSources
	if len(proxies) == 0 {
		proxies = strings.Fields(os.Getenv("BUNDLECTL_CHART_SOURCE"))
	}
	if opts.Fetch.ChartSources, err = fetch.ParseProxies(proxies); err != nil {
		return opts, usagef("--chart-source: %w", err)
	}
	a.standardTypes = opts.StandardConfigType
	opts.Fetch.HTTP, opts.Fetch.Policy, err = a.httpClient()
	if err == nil {
		opts.Fetch.IdleTimeout = a.loaded.IdleTimeout
	}
	return opts, err
}

// load turns SOURCE, FILE or ADDON@VERSION into a bundle to look at, and prints
// the notes on how it was read. A source needs no name or version for that.
func (f *sourceFlags) load(ctx context.Context, a *app, from *readFlags, arg string) (*pack.Result, error) {
	if namesVersion(arg) {
		if o := f.opts; o.Name != "" || o.Version != "" || o.Kubernetes != "" || len(o.Requires) > 0 {
			return nil, usagef("--name, --version, --kubernetes and --requires describe a source, and %s is "+
				"published already", arg)
		}
		return from.describe(ctx, a, arg)
	}
	if _, err := os.Lstat(arg); errors.Is(err, fs.ErrNotExist) && bundle.CheckName(arg) == nil &&
		filepath.Ext(arg) == "" {
		return nil, fmt.Errorf("%s: no such file or directory; a bundle in a catalog is named with its version, as "+
			"in %[1]s@1.2.3", arg)
	}
	opts, err := f.options(a)
	if err != nil {
		return nil, err
	}
	opts.Draft = true
	result, err := packSource(ctx, arg, opts)
	if err != nil {
		return nil, err
	}
	for _, note := range result.Notes {
		a.notef("%s", note)
	}
	return result, nil
}

// namesVersion reports whether arg is ADDON@VERSION. A file of that name wins.
func namesVersion(arg string) bool {
	name, _, found := strings.Cut(arg, "@")
	_, err := os.Lstat(arg)
	return found && err != nil && bundle.CheckName(name) == nil
}

// explainPacking prints what a publisher should know about a packed source.
// Where several are packed, the prefix says which one is meant.
func (a *app) explainPacking(prefix string, result *pack.Result) {
	for _, note := range result.Notes {
		a.notef("%s%s", prefix, note)
	}
	config := result.Bundle.Config
	for _, hook := range config.HooksLeftOut() {
		a.notef("%sonly apply and the operator run the %s: plain YAML leaves it out", prefix, hook)
	}
	if reasons := config.NeedsInstaller(); len(reasons) > 0 {
		a.notef("%sit needs apply or the operator, and is not served as plain YAML: %s",
			prefix, strings.Join(reasons, "; "))
	}
	for _, limit := range decisiveLimits(result.Compatibility.Limits, offeredRange(result)) {
		a.notef("%sthe range is narrowed: %s", prefix, limit)
	}
	for _, note := range result.Compatibility.Notes {
		a.notef("%s%s", prefix, note)
	}
	for _, warning := range result.Compatibility.Warnings {
		a.warn(prefix + warning)
	}
}

// decisiveLimits keeps the limits that set an edge of the effective range. That
// a bundle for 1.22 and later also could not run on 1.16 is not worth a line.
func decisiveLimits(limits []kube.Limit, effective kube.Range) []kube.Limit {
	return slices.DeleteFunc(slices.Clone(limits), func(limit kube.Limit) bool {
		for _, own := range limit.Range {
			for _, edge := range effective {
				if (!own.From.IsZero() && own.From == edge.From) ||
					(!own.Before.IsZero() && own.Before == edge.Before) {
					return false
				}
			}
		}
		return true
	})
}
