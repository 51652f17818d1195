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
	"slices"
	"strings"
	"sync"
	"time"
)

// maxBatchBytes is the largest file that is read whole, through one shared process.
const maxBatchBytes = 1 << 20

// foreignVariables point git at the repository of a hook or script that runs us.
var foreignVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE", "GIT_SHALLOW_FILE"}

func (b *backend) command(ctx context.Context, args ...string) *exec.Cmd {
	global := []string{"-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"}
	if b.opts.CAFile != "" {
		global = append(global, "-c", "http.sslCAInfo="+b.opts.CAFile)
	}
	if b.opts.NoRedirects {
		global = append(global, "-c", "http.followRedirects=false")
	}
	if args[0] != "init" && args[0] != "clone" {
		global = append(global, "--git-dir", b.gitDir())
	}
	cmd := exec.CommandContext(ctx, "git", append(global, args...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(foreignVariables, name)
	})
	cmd.WaitDelay = time.Second // ssh may outlive a git that was killed
	return cmd
}

// run returns what git printed, or an error in git's own words.
func (b *backend) run(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := b.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return strings.TrimSuffix(stdout.String(), "\n"), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%s needs the git program, which is not on PATH", b)
	case stderr.Len() == 0:
		return "", fmt.Errorf("%s: git %s: %w", b, args[0], err)
	}
	said := strings.TrimSpace(stderr.String())
	for _, secret := range b.secrets {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "")
		}
	}
	return "", fmt.Errorf("%s: git %s: %.2000s", b, args[0], said)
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
	if data = make([]byte, f.Size+1); err == nil { // with the line end that follows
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
