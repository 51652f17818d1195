// Package git keeps a catalog's files on a branch of a git repository. It runs
// the user's own git, so that their credentials and proxies work. It reads and
// writes objects and never a working tree, so no filter, link or line-ending
// setting can touch the bytes. Holding the writes back is left to package staged.
package git

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"bundlectl.dev/internal/catalog/store/staged"
)

// freshFor is how long a reader goes without asking the remote for news.
const freshFor = time.Second

// Options says how git is run.
type Options struct {
	// CAFile replaces the certificates that git trusts.
	CAFile string
	// NoRedirects keeps git at the host that a policy has allowed.
	NoRedirects bool
	// IdleTimeout is as in package gitcmd.
	IdleTimeout time.Duration
}

// Branch implements [store.Files].
type Branch = staged.Files[object]

type file = staged.File[object]

// object is a blob in the clone, or a file that waits to become one.
type object struct{ id, spool string }

type backend struct {
	// remote may hold a password, and shown does not.
	remote, shown string
	branch        string
	folder        string // empty, or ending in a slash
	opts          Options

	// scratch holds the clone and the staged files.
	scratch string
	// commit is the branch's tip, or empty where there is no such branch yet.
	commit  string
	stored  map[string]string // path → id, at commit
	checked time.Time
	batch   batch
}

var branchPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_./+-]*$`)

// New returns the files at git+SCHEME://HOST/REPOSITORY?ref=BRANCH&path=FOLDER.
// It runs nothing yet.
func New(address string, opts Options) (*Branch, error) {
	u, err := url.Parse(strings.TrimPrefix(address, "git+"))
	if err != nil { // the error would quote a password
		return nil, errors.New("the repository's address is not a valid URL: want git+https://HOST/PATH, " +
			"git+ssh://git@HOST/PATH or git+file:///PATH")
	}
	if !slices.Contains([]string{"https", "http", "ssh", "file"}, u.Scheme) || u.Fragment != "" {
		return nil, errors.New("a repository's address is git+https://, git+ssh:// or git+file://, " +
			"with ?ref=BRANCH and path=FOLDER as its options")
	}
	query := u.Query()
	b := &backend{branch: query.Get("ref"), folder: strings.Trim(query.Get("path"), "/"), opts: opts}
	for key := range query {
		if key != "ref" && key != "path" {
			return nil, fmt.Errorf("unknown option %q in a repository's address: want ref or path", key)
		}
	}
	if b.branch != "" && !branchPattern.MatchString(b.branch) {
		return nil, fmt.Errorf("ref=%s is not a branch's name", b.branch)
	}
	if b.folder != "" {
		if !staged.ValidPath(b.folder) {
			return nil, fmt.Errorf("path=%s leaves the repository", b.folder)
		}
		b.folder += "/"
	}
	bare := *u
	bare.RawQuery = ""
	b.remote = bare.String()
	u.User = nil
	b.shown = "git+" + u.String()
	return staged.New[object](b), nil
}

func (b *backend) String() string { return b.shown }

func (b *backend) ref() string { return "refs/heads/" + b.branch }

func (b *backend) Load(ctx context.Context) (map[string]*file, error) {
	if b.stored != nil && time.Since(b.checked) < freshFor {
		return nil, nil
	}
	commit, err := b.fetch(ctx)
	if err != nil {
		return nil, err
	}
	b.checked = time.Now()
	if b.stored != nil && commit == b.commit {
		return nil, nil
	}
	files, stored := map[string]*file{}, map[string]string{}
	if commit != "" {
		if files, err = b.list(ctx, commit); err != nil {
			return nil, err
		}
	}
	for path, f := range files {
		stored[path] = f.Handle.id
	}
	b.commit, b.stored = commit, stored
	return files, nil
}

// fetch brings the branch's tip, with no history, into the clone.
func (b *backend) fetch(ctx context.Context) (commit string, err error) {
	if b.scratch == "" {
		if err := b.create(ctx); err != nil {
			return "", err
		}
	}
	listed, err := b.run(ctx, nil, "ls-remote", b.remote, b.ref())
	if err != nil {
		return "", err
	}
	switch {
	case !strings.Contains(listed+"\n", "\t"+b.ref()+"\n"):
		return "", nil
	case b.commit != "" && strings.Contains(listed, b.commit+"\t"+b.ref()):
		return b.commit, nil
	}
	if _, err := b.run(ctx, nil, "fetch", "--depth=1", "--no-tags", b.remote, "+"+b.ref()+":"+b.ref()); err != nil {
		return "", err
	}
	return b.run(ctx, nil, "rev-parse", "--verify", b.ref())
}

// create makes the clone. Only cloning learns the default branch of an empty repository.
func (b *backend) create(ctx context.Context) (err error) {
	if b.scratch, err = os.MkdirTemp("", "bundlectl-git-"); err != nil {
		return err
	}
	if b.branch != "" {
		_, err = b.run(ctx, nil, "init", "--quiet", "--bare", b.gitDir())
	} else {
		_, err = b.run(ctx, nil, "clone", "--bare", "--depth=1", "--no-tags", b.remote, b.gitDir())
		if err == nil {
			b.branch, err = b.run(ctx, nil, "symbolic-ref", "--short", "HEAD")
		}
	}
	if err != nil {
		_ = b.Release()
	}
	return err
}

func (b *backend) gitDir() string { return filepath.Join(b.scratch, "clone.git") }

// list passes over links and submodules, so that a repository cannot name a local file.
func (b *backend) list(ctx context.Context, commit string) (map[string]*file, error) {
	stamp, err := b.run(ctx, nil, "log", "-1", "--no-show-signature", "--format=%ct", commit)
	if err != nil {
		return nil, err
	}
	seconds, _ := strconv.ParseInt(stamp, 10, 64)
	tree, err := b.run(ctx, nil, "ls-tree", "-r", "-l", "-z", commit)
	if err != nil {
		return nil, err
	}
	files := map[string]*file{}
	for line := range strings.SplitSeq(tree, "\x00") {
		about, path, _ := strings.Cut(line, "\t")
		path, inside := strings.CutPrefix(path, b.folder)
		fields := strings.Fields(about)
		regular := len(fields) == 4 && strings.HasPrefix(fields[0], "100")
		if inside && regular && staged.ValidPath(path) && path != attributesPath {
			size, _ := strconv.ParseInt(fields[3], 10, 64)
			files[path] = &file{Handle: object{id: fields[2]}, Size: size, Modified: time.Unix(seconds, 0)}
		}
	}
	return files, nil
}

func (b *backend) Release() error {
	b.batch.stop()
	scratch := b.scratch
	b.scratch = ""
	return os.RemoveAll(scratch)
}
