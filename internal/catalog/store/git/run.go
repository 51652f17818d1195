package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"bundlectl.dev/internal/base/gitcmd"
)

// maxBatchBytes is the largest file that is read whole, through one shared process.
const maxBatchBytes = 1 << 20

// git returns the settings for a command, which works in the clone unless it makes one.
func (b *backend) git(command string) gitcmd.Git {
	git := gitcmd.Git{
		Remote: b.remote, CAFile: b.opts.CAFile, NoRedirects: b.opts.NoRedirects, IdleTimeout: b.opts.IdleTimeout,
	}
	if command != "init" && command != "clone" {
		git.Flags = []string{"--git-dir", b.gitDir()}
	}
	return git
}

func (b *backend) command(ctx context.Context, args ...string) *exec.Cmd {
	return b.git(args[0]).Command(ctx, args...)
}

func (b *backend) run(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	out, err := b.git(args[0]).Run(ctx, stdin, args...)
	if err != nil {
		return "", fmt.Errorf("%s: %w", b, err)
	}
	return out, nil
}

func (b *backend) Open(ctx context.Context, f *file) (io.ReadCloser, error) {
	switch {
	case f.Handle.spool != "":
		return os.Open(f.Handle.spool)
	case f.Size <= maxBatchBytes:
		data, err := b.batch.read(b, f)
		return io.NopCloser(bytes.NewReader(data)), err
	}
	cmd := b.command(ctx, "cat-file", "blob", f.Handle.id)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	return &stream{out, cmd}, nil
}

// stream is a large file, as a process of its own prints it.
type stream struct {
	io.ReadCloser
	cmd *exec.Cmd
}

func (s *stream) Close() error {
	err := s.ReadCloser.Close()
	_ = s.cmd.Wait() // it fails if we stopped reading early
	return err
}

// batch is a running "git cat-file --batch".
type batch struct {
	mu      sync.Mutex
	cmd     *exec.Cmd
	ask     io.WriteCloser
	answers *bufio.Reader
}

func (p *batch) read(b *backend, f *file) (data []byte, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cmd == nil {
		if err := p.start(b.command(context.Background(), "cat-file", "--batch")); err != nil {
			return nil, err
		}
	}
	var header string
	if _, err = fmt.Fprintln(p.ask, f.Handle.id); err == nil {
		header, err = p.answers.ReadString('\n')
	}
	if err == nil && header != fmt.Sprintf("%s blob %d\n", f.Handle.id, f.Size) {
		err = errors.New(strings.TrimSpace(header))
	}
	data = make([]byte, f.Size+1) // with the line end that follows
	if err == nil {
		_, err = io.ReadFull(p.answers, data)
	}
	if err != nil {
		p.end()
		return nil, fmt.Errorf("%s: git cat-file: %w", b, err)
	}
	return data[:f.Size], nil
}

func (p *batch) start(cmd *exec.Cmd) error {
	ask, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	answers, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		p.cmd, p.ask, p.answers = cmd, ask, bufio.NewReader(answers)
	}
	return err
}

func (p *batch) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
}

func (p *batch) end() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
		p.cmd = nil
	}
}
