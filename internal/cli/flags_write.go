package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/trust"
)

// writeFlags are the flags of a command that writes an origin.
type writeFlags struct {
	keys, trusted   []string
	origin, message string
	dryRun, force   bool
}

func (f *writeFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.keys, "key", nil,
		"sign with this private key `file`; repeatable ($BUNDLECTL_KEY: a path or the PEM)")
	flags.StringArrayVar(&f.trusted, "trust", nil,
		"accept a channel that this public `key` signed, besides those of --key; repeatable")
	flags.StringVar(&f.origin, "origin", "",
		"`name` of the catalog, fixed at its first write (default: a hash of its address)")
	flags.StringVar(&f.message, "message", "", "`text` that says why, for the channel's history")
	flags.BoolVar(&f.dryRun, "dry-run", false, "say what would change, and write nothing")
	flags.BoolVar(&f.force, "force", false,
		"write even if it leaves a requirement unmet, or the channel is older than when last signed here")
}

func (f *writeFlags) signingKeys() ([]*trust.PrivateKey, error) {
	named := f.keys
	if env := os.Getenv("BUNDLECTL_KEY"); len(named) == 0 && env != "" {
		named = []string{env}
	}
	keys := make([]*trust.PrivateKey, len(named))
	for i, name := range named {
		var err error
		if keys[i], err = trust.LoadPrivateKey(name); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// checkText puts a reason or a message on one line, and bounds it.
func checkText(flag, text string) (string, error) {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > publish.MaxReasonBytes {
		return "", usagef("%s must be at most %d bytes long: every reader downloads it", flag, publish.MaxReasonBytes)
	}
	return text, nil
}

// write runs do with a writer for the catalog at address.
func (f *writeFlags) write(ctx context.Context, a *app, address string, do func(*publish.Writer) error) error {
	opts := publish.Options{Origin: f.origin, DryRun: f.dryRun, Force: f.force, MaxIndexBytes: a.maxIndexBytes}
	var err error
	if opts.Message, err = checkText("--message", f.message); err != nil {
		return err
	}
	if opts.Keys, err = f.signingKeys(); err != nil {
		return err
	}
	verifier, err := newVerifier(a, address, f.trusted, trust.Settings{Origin: f.origin})
	if err != nil && !errors.Is(err, trust.ErrNoKeys) { // a writer names an origin also to create it
		return err
	}
	if verifier != nil {
		opts.Trusted, opts.Origin = verifier.Keys, verifier.Origin
	}
	if state, err := trust.DefaultStateDir(); err == nil { // a job with no home has no past either
		opts.Memory = trust.FileMemory(state)
	}
	if !strings.Contains(address, "://") { // so that ./catalog is not one origin the world over
		if opts.Address, err = filepath.Abs(address); err != nil {
			return err
		}
	}
	use := catalog.Publish
	if f.dryRun { // opening to publish may write a probe
		use = catalog.Read
	}
	s, err := a.openCatalog(ctx, address, use)
	if err != nil {
		return err
	}
	w, err := publish.Open(ctx, s, opts)
	if err == nil {
		err = do(w)
	}
	return errors.Join(err, s.Close(ctx))
}

// publish runs one operation and prints its report.
func (f *writeFlags) publish(
	ctx context.Context, a *app, address string, do func(*publish.Writer) (*publish.Report, error),
) error {
	var report *publish.Report
	err := f.write(ctx, a, address, func(w *publish.Writer) (err error) {
		report, err = do(w)
		return err
	})
	if err != nil {
		return err
	}
	a.warn(report.Warnings...)
	return a.report(report, func(p *printer) { printPublished(p, report) })
}

var wouldBe = map[string]string{"pushed": "would push", "repaired": "would repair", "purged": "would purge"}

func printPublished(p *printer, r *publish.Report) {
	for _, b := range r.Bundles {
		status := b.Status
		if r.DryRun {
			status = cmp.Or(wouldBe[status], status)
		}
		p.row(status, b.String(), string(b.Digest))
	}
	for _, c := range r.Channels {
		switch {
		case len(c.Changes) == 0:
			p.linef("channel %s is unchanged at sequence %d", c.Channel, c.Sequence)
		case r.DryRun:
			p.linef("channel %s would change: %s", c.Channel, summary(c.Changes, 0))
		default:
			p.linef("channel %s is at sequence %d: %s", c.Channel, c.Sequence, summary(c.Changes, 0))
		}
		for _, m := range c.Moves {
			p.row("  "+m.Addon, "on "+span(m.Kubernetes), cmp.Or(m.From, "nothing")+" -> "+cmp.Or(m.To, "nothing"))
		}
	}
}

// summary puts a few events on one line, and counts the rest.
func summary(events []channel.Event, more int) string {
	const shown = 4
	var parts []string
	for _, e := range events[:min(len(events), shown)] {
		parts = append(parts, e.String())
	}
	more += len(events) - len(parts)
	if more > 0 {
		parts = append(parts, "and "+count(more, "more change"))
	}
	return strings.Join(parts, ", ")
}

// span abbreviates consecutive minors.
func span(minors []string) string {
	if len(minors) == 1 {
		return minors[0]
	}
	return minors[0] + "-" + minors[len(minors)-1]
}

// percentFlag is --percent.
type percentFlag struct {
	percent int
}

func (f *percentFlag) add(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.percent, "percent", 100, "offer the version to only `N` percent of clusters")
}

// share returns nil for all clusters.
func (f *percentFlag) share() (*int, error) {
	if f.percent < 0 || f.percent > 100 {
		return nil, usagef("--percent must be from 0 to 100, not %d", f.percent)
	}
	return channel.Share(f.percent), nil
}
