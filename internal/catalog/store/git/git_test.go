package git_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/git"
	"bundlectl.dev/internal/catalog/store/storetest"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRepository returns an empty one, of a user whose settings would spoil a working tree.
func newRepository(t *testing.T) (*testenv.Shell, string) {
	sh := testenv.NewShell(t)
	config := sh.Write("gitconfig", "[core]\nautocrlf = true\nexcludesFile = "+sh.Write("ignore", "*\n")+"\n")
	testenv.Isolate(t, "GIT_CONFIG_GLOBAL="+config, "GIT_DIR=/nowhere", "GIT_TERMINAL_PROMPT=0", "TMPDIR="+t.TempDir())
	sh.Run("git", "init", "--quiet", "--bare", "--initial-branch=trunk", "repo.git").OK()
	return sh, "git+file://" + sh.Path("repo.git")
}

func open(t *testing.T, address string) *git.Branch {
	t.Helper()
	b, err := git.New(address, git.Options{})
	ok(t, err)
	t.Cleanup(func() { _ = b.Close(context.Background()) })
	return b
}

func write(t *testing.T, b *git.Branch, path, text string) {
	t.Helper()
	ok(t, b.Write(t.Context(), path, int64(len(text)), store.Bytes([]byte(text)), store.Headers{}))
}

func TestContract(t *testing.T) {
	storetest.Run(t, storetest.Backend{New: func(t *testing.T) func() store.Store {
		_, address := newRepository(t)
		return func() store.Store { return store.NewTree(open(t, address)) }
	}})
}

func TestAFolderOfABranchWithOtherFiles(t *testing.T) {
	sh, address := newRepository(t)
	sh.Run("git", "clone", "--quiet", "repo.git", "work").OK()
	sh.Write("work/README.md", "theirs\n")
	sh.Write("work/site/gone", "old\n")
	ok(t, os.Symlink("/etc/passwd", sh.Path("work", "site", "catalog.json")))
	sh.Run("sh", "-ec", "cd work; git add .; git -c user.name=t -c user.email=t@test commit -qm first; git push -q origin HEAD:pages").OK()

	b := open(t, address+"?ref=pages&path=site")
	if _, err := b.Open(t.Context(), "catalog.json"); err == nil {
		t.Error("a link was read as a file")
	}
	large := strings.Repeat("line\r\nends\n", 200_000)
	write(t, b, "a/large", large)
	ok(t, b.Copy(t.Context(), "a/large", "b/copy", store.Headers{}))
	ok(t, b.Remove(t.Context(), "gone"))
	ok(t, b.Close(t.Context()))
	if left, _ := os.ReadDir(os.Getenv("TMPDIR")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}

	sh.Run("git", "-c", "core.autocrlf=true", "clone", "--quiet", "--branch=pages", "repo.git", "out").OK()
	want := "README.md\nsite/.gitattributes\nsite/a/large\nsite/b/copy\nsite/catalog.json\n"
	if got := sh.Run("git", "-C", "out", "ls-files").OK().Stdout; got != want {
		t.Errorf("the branch holds\n%swant\n%s", got, want)
	}
	got, err := layout.Reader{Opener: open(t, address+"?ref=pages&path=site")}.ReadFile(t.Context(), "b/copy", 1<<24)
	if err != nil || string(got) != large || testenv.ReadFile(t, sh.Path("out", "site", "b", "copy")) != large {
		t.Errorf("the bytes changed on the way (%v)", err)
	}
}

func TestTheSecondWriterLosesNothingAndAReaderSeesTheFirst(t *testing.T) {
	sh, address := newRepository(t)
	reader, first, second := open(t, address), open(t, address), open(t, address)
	if _, err := reader.Stat(t.Context(), "catalog.json"); err == nil {
		t.Fatal("an empty repository has a file")
	}
	write(t, first, "catalog.json", "first")
	write(t, second, "catalog.json", "second")
	ok(t, first.Close(t.Context()))
	if err := second.Close(t.Context()); err == nil || !strings.Contains(err.Error(), "another writer pushed") {
		t.Errorf("the second writer got %v", err)
	}
	sh.Run("git", "-C", "repo.git", "show", "trunk:catalog.json").OK().Prints("first")
	testenv.Eventually(t, "the reader to fetch", func() bool {
		info, _ := reader.Stat(t.Context(), "catalog.json")
		return info.Size == int64(len("first"))
	})
}

func TestTheUsersCredentialsWorkAndStaySecret(t *testing.T) {
	sh, _ := newRepository(t)
	backend := &cgi.Handler{Path: testenv.Tool(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + sh.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=user"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "open-sesame" {
			backend.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	at := func(login string) string {
		return "git+" + strings.Replace(server.URL, "//", "//"+login, 1) + "/repo.git"
	}
	for _, login := range []string{"user:hunter2@", "hunter2@"} {
		b := open(t, at(login))
		if _, err := b.List(t.Context(), ""); err == nil || strings.Contains(fmt.Sprint(b, err), "hunter2") {
			t.Errorf("%s gave %v", b, err)
		}
	}
	sh.Write("gitconfig", "[credential]\nhelper = store --file "+sh.Write("passwords", strings.Replace(server.URL, "//", "//user:open-sesame@", 1)+"\n")+"\n")
	b := open(t, at(""))
	write(t, b, "catalog.json", "pushed")
	ok(t, b.Close(t.Context()))
	sh.Run("git", "-C", "repo.git", "show", "trunk:catalog.json").OK().Prints("pushed")
}

func TestAPasswordThatSSHRepeatsStaysSecret(t *testing.T) {
	sh, _ := newRepository(t)
	t.Setenv("GIT_SSH_VARIANT", "simple")
	t.Setenv("GIT_SSH_COMMAND", "sh "+sh.Write("ssh", `echo "$1: Permission denied" >&2; exit 255`))
	_, err := open(t, "git+ssh://user:hunter2@127.0.0.1/repo.git").List(t.Context(), "")
	if err == nil || !strings.Contains(err.Error(), "127.0.0.1: Permission denied") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestBadAddresses(t *testing.T) {
	_, address := newRepository(t)
	for _, bad := range []string{"git+ext://x", address + "?ref=--upload-pack=x", address + "?path=../x", address + "?branch=x", address + "#x", "git+ssh://git@host:org/repo"} {
		if _, err := git.New(bad, git.Options{}); err == nil {
			t.Errorf("%s was taken", bad)
		}
	}
	_, err := open(t, "git+file://"+filepath.Join(t.TempDir(), "absent")).List(t.Context(), "")
	if err == nil || !strings.Contains(err.Error(), "git clone") {
		t.Errorf("a repository that is not there: %v", err)
	}
}
