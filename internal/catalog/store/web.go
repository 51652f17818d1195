package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"bundlectl.dev/internal/base/layout"
)

// NewWeb returns the catalog that a server or a static host offers at address.
// Its writes fail with [ErrReadOnly], and its listings with errors.ErrUnsupported.
func NewWeb(address string, client *http.Client) (*Tree, error) {
	web, err := layout.NewWeb(address, client)
	if err != nil {
		return nil, err
	}
	return &Tree{layout.Reader{Opener: web}, webFiles{web}}, nil
}

type webFiles struct{ *layout.Web }

func (w webFiles) Stat(ctx context.Context, path string) (FileInfo, error) {
	size, err := w.Size(ctx, path, "")
	return FileInfo{Path: path, Size: size}, err
}

func (w webFiles) List(context.Context, string) ([]FileInfo, error) {
	return nil, fmt.Errorf("%s cannot be listed over HTTP: %w", w, errors.ErrUnsupported)
}

func (w webFiles) readOnly() error {
	return fmt.Errorf("%s is %w: write to the directory, bucket or registry behind it", w, ErrReadOnly)
}

func (w webFiles) Write(context.Context, string, int64, Opener, Headers) error { return w.readOnly() }
func (w webFiles) Copy(context.Context, string, string, Headers) error         { return w.readOnly() }
func (w webFiles) Remove(context.Context, string) error                        { return w.readOnly() }
func (webFiles) Close(context.Context) error                                   { return nil }

func (w webFiles) Update(context.Context, string, Headers, func([]byte) ([]byte, error)) error {
	return w.readOnly()
}
