package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"bundlectl.dev/internal/base/transport"
	"bundlectl.dev/internal/catalog/store/staged"
)

const (
	// A checkout is a directory catalog only if git leaves its line ends alone.
	attributesPath = ".gitattributes"
	attributes     = "* -text\n"

	commitMessage = "Update the bundlectl mirror\n"
	stagingRef    = "refs/bundlectl/next"
)

// Lock keeps nobody out: the remote refuses the push of whoever comes second.
func (b *backend) Lock(context.Context, func()) (map[string]*file, error) { return nil, nil }

func (b *backend) Stage(_ string, size int64, r io.Reader) (object, error) {
	spool, err := os.CreateTemp(b.scratch, "file-")
	if err != nil {
		return object{}, err
	}
	return object{spool: spool.Name()}, errors.Join(staged.CopyExactly(spool, r, size), spool.Close())
}

// Save makes one commit and pushes it, never by force.
func (b *backend) Save(ctx context.Context, files map[string]*file) error {
	committer, err := b.run(ctx, nil, "var", "GIT_COMMITTER_IDENT")
	if err != nil { // the user has told git no name
		committer = fmt.Sprintf("bundlectl <bundlectl@localhost> %d +0000", time.Now().Unix())
	}
	_, err = b.run(ctx, nil, "cat-file", "-e", b.commit+":"+b.folder+attributesPath)
	needsAttributes := err != nil

	script, w := io.Pipe()
	defer script.Close()
	go func() { w.CloseWithError(b.writeCommit(w, files, committer, needsAttributes)) }()
	if _, err := b.run(ctx, script, "fast-import", "--quiet", "--done"); err != nil {
		return err
	}
	_, err = b.run(ctx, nil, "push", b.remote, stagingRef+":"+b.ref())
	if err != nil && ctx.Err() == nil && !errors.Is(err, transport.ErrIdle) {
		if tip, fetchErr := b.fetch(ctx); fetchErr == nil && tip != b.commit {
			return fmt.Errorf("another writer pushed to %s first, so nothing was changed; run the command again", b)
		}
	}
	return err
}

// writeCommit describes the commit in the language of git fast-import. What is
// not named stays as it is in the parent.
func (b *backend) writeCommit(to io.Writer, files map[string]*file, committer string, needsAttributes bool) error {
	w := bufio.NewWriter(to) // its Flush reports any write that failed
	printf := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }
	marks := map[*file]string{}
	for _, f := range files {
		if f.Handle.spool == "" || marks[f] != "" {
			continue
		}
		marks[f] = fmt.Sprintf(":%d", len(marks)+1)
		printf("blob\nmark %s\ndata %d\n", marks[f], f.Size)
		spool, err := os.Open(f.Handle.spool)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, spool)
		if err = errors.Join(err, spool.Close()); err != nil {
			return err
		}
	}
	printf("commit %s\ncommitter %s\ndata %d\n%s", stagingRef, committer, len(commitMessage), commitMessage)
	if b.commit != "" {
		printf("from %s\n", b.commit)
	}
	if needsAttributes {
		printf("M 100644 inline %s\ndata %d\n%s", b.quote(attributesPath), len(attributes), attributes)
	}
	for path := range b.stored {
		if files[path] == nil {
			printf("D %s\n", b.quote(path))
		}
	}
	for path, f := range files {
		if content := f.Handle.id + marks[f]; content != b.stored[path] {
			printf("M 100644 %s %s\n", content, b.quote(path))
		}
	}
	printf("done\n")
	return w.Flush()
}

// quote relies on staged.ValidPath, which lets no backslash or line end through.
func (b *backend) quote(path string) string {
	return `"` + strings.ReplaceAll(b.folder+path, `"`, `\"`) + `"`
}
