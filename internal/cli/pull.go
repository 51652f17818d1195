package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func init() { register(newPull) }

type pullFlags struct {
	readFlags
	out, kubernetes string
}

func newPull(a *app) *cobra.Command {
	var f pullFlags
	cmd := &cobra.Command{
		Use:   "pull ADDON@VERSION",
		Short: "Fetch one exact version",
		Long: `Fetch one exact version, whatever its range and even if it is yanked, and print
its manifest. With --out the manifest goes to a file; if the file's name ends in
.tar it gets the whole bundle with all its variants, which push and inspect take.`,
		Example: `  bundlectl pull metallb@0.14.9 > metallb.yaml
  bundlectl pull metallb@0.14.9 --out metallb-0.14.9.tar`,
		GroupID: groupResolve,
		Args:    takes(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), a, args[0]) },
	}
	f.add(cmd)
	cmd.Flags().StringVar(&f.out, "out", "", "write to this `file` in place of standard output")
	cmd.Flags().StringVar(&f.kubernetes, "kubernetes", "",
		"of a version with variants, take the one for this Kubernetes `version` (default: the newest)")
	return cmd
}

func (f *pullFlags) run(ctx context.Context, a *app, ref string) error {
	a.warnNoReport("inspect")
	addon, version, err := exactRef(ref)
	if err != nil {
		return err
	}
	r, err := f.open(ctx, a)
	if err != nil {
		return err
	}
	defer r.close(ctx)
	picks, err := f.choose(ctx, a, r, addon, version)
	if err != nil {
		return err
	}
	bundles, err := r.Bundles(ctx, picks)
	if err != nil {
		return err
	}
	if f.wantsArchive() {
		return atomicfile.Stream(f.out, 0o666, func(w io.Writer) error { return bundle.WriteVariants(w, bundles) })
	}
	b := bundles[0]
	if lacks := slices.Concat(b.Config.NeedsInstaller(), b.Config.RequiredParameters()); len(lacks) > 0 {
		a.warn(fmt.Sprintf(`this manifest does not work by itself (%s): install it with "bundlectl apply"`,
			strings.Join(lacks, ", ")))
	}
	if f.out == "" || f.out == "-" {
		_, err = a.stdout.Write(b.YAML)
		return err
	}
	return atomicfile.Write(f.out, b.YAML, 0o666)
}

func (f *pullFlags) wantsArchive() bool { return strings.HasSuffix(f.out, ".tar") }

// choose returns one pick, or for an archive every variant, oldest Kubernetes first.
func (f *pullFlags) choose(ctx context.Context, a *app, r *reader, addon, version string) ([]channel.Pick, error) {
	var cluster kube.Version
	if f.kubernetes != "" {
		if err := cluster.UnmarshalText([]byte(f.kubernetes)); err != nil {
			return nil, usagef("--kubernetes: %w", err)
		}
	}
	pick, entry, err := r.Exact(ctx, f.channel, addon, version)
	if err != nil {
		return nil, err
	}
	a.warnYanked(f.channel, pick, entry)
	if pick.Version == version {
		return []channel.Pick{pick}, nil
	}
	if cluster.IsZero() && !f.wantsArchive() {
		a.notef("this is the variant for Kubernetes %s; --kubernetes chooses another", entry.Kubernetes)
		return []channel.Pick{pick}, nil
	}
	ch, err := r.Channel(ctx, f.channel, addon)
	if err != nil {
		return nil, err
	}
	var picks []channel.Pick
	for _, e := range slices.Backward(ch.Variants(addon, version)) {
		if cluster.IsZero() || e.OfferedOn(cluster) {
			picks = append(picks, e.Pick(addon))
		}
	}
	if len(picks) == 0 {
		return nil, fmt.Errorf("%w: %s@%s has no variant for Kubernetes %s",
			channel.ErrNothingFits, addon, version, cluster)
	}
	return picks, nil
}
