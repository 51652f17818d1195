package gc_test

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/catalog/gc"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/internal/catalog/verify"
)

// watched calls before ahead of each read.
type watched struct {
	*dir.Dir
	before func()
}

func (w watched) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	w.before()
	return w.Dir.Open(ctx, path)
}

func (w watched) List(ctx context.Context, folder string) ([]store.FileInfo, error) {
	w.before()
	return w.Dir.List(ctx, folder)
}

func TestAPushBetweenAnyTwoReadsIsNoDamage(t *testing.T) {
	for at, pushed := int32(1), true; pushed; at++ {
		files := dir.New(t.TempDir())
		s := store.NewTree(files)
		push(t, s, "app", 0)
		w, err := publish.Open(t.Context(), s, publish.Options{})
		ok(t, err)
		items := []publish.Item{{Bundle: storetest.Bundle(t, "lib", "1.0.0", ""), Channels: []string{"alpha", "stable"}}}
		var reads atomic.Int32
		collect(t, store.NewTree(watched{files, func() {
			if reads.Add(1) == at {
				if _, err := w.Push(t.Context(), items, publish.PushOptions{}); err != nil {
					t.Error(err)
				}
			}
		}}), 0)
		if pushed = reads.Load() >= at; !pushed && at == 1 {
			t.Fatal("no read was seen")
		}
	}
}

// A writer stores a head among the blobs just before it puts it in its place.
func TestAFirstWriteUnderWayIsNoLostHead(t *testing.T) {
	s := store.NewTree(dir.New(t.TempDir()))
	push(t, s, "app", 0)
	ok(t, s.Files().Remove(t.Context(), layout.HeadPath("stable")))
	if r, err := gc.Run(t.Context(), s, gc.Options{}); err != nil || len(r.Removed) != 0 {
		t.Errorf("beside the writer, gc gave %+v and %v", r, err)
	}
	checked, err := verify.Run(t.Context(), s, verify.Options{})
	ok(t, err)
	_, err = gc.Run(t.Context(), s, gc.Options{Now: time.Now().Add(gc.Grace)})
	for _, err := range []error{err, checked.Err()} {
		if err == nil || !strings.Contains(err.Error(), "first write") {
			t.Errorf("got %v, want both causes named", err)
		}
	}
	push(t, s, "app", 0)
	collect(t, s, 2)
}
