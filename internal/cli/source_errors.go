package cli

import (
	"context"
	"errors"
	"fmt"

	"bundlectl.dev/internal/source/fetch"
	"bundlectl.dev/internal/source/pack"
	"bundlectl.dev/pkg/manifest"
)

// packSource is pack.Source for commands that have the source flags.
func packSource(ctx context.Context, source string, opts pack.Options) (*pack.Result, error) {
	result, err := pack.Source(ctx, source, opts)
	if errors.Is(err, pack.ErrCatalog) {
		return nil, fmt.Errorf("%w: name ADDON@VERSION with --catalog %s, or copy it with mirror",
			err, fetch.Name(source))
	}
	return result, withSourceFlags(err)
}

func init() {
	addHint(pack.ErrPrivateSecret, "With no bundlectl.yaml, --public-secret NAME says that a Secret is not private.")
}

var permissionFlags = map[fetch.Permission]string{
	fetch.PlainHTTP:    "--plain-http",
	fetch.OutsideLinks: "--allow-outside-links",
	fetch.RemoteBases:  "--allow-remote-bases",
}

// withPermissionFlag adds the flag that lifts a refusal to read something.
func withPermissionFlag(err error) error {
	if refusal, ok := errors.AsType[*fetch.PermissionError](err); ok {
		return fmt.Errorf("%w, or pass %s", err, permissionFlags[refusal.Needs])
	}
	return err
}

// withSourceFlags adds the flags that settle an error in reading a source.
func withSourceFlags(err error) error {
	if option, ok := errors.AsType[*pack.OptionError](err); ok {
		return fmt.Errorf("--%s: %w", option.Option, option.Err)
	}
	if missing, ok := errors.AsType[*pack.MetadataError](err); ok {
		var flags string
		if missing.Name != "" {
			flags += " --name " + missing.Name
		}
		if missing.Version != "" {
			flags += " --version " + missing.Version
		}
		return fmt.Errorf("%w, or pass flags such as%s", err, flags)
	}
	if errors.As(err, new(*manifest.ConflictError)) || errors.Is(err, manifest.ErrNoMetadata) {
		return fmt.Errorf("%w; --exclude leaves a file out", err)
	}
	return withPermissionFlag(err)
}
