//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"bundlectl.dev/internal/base/testenv"
)

func pages(t *testing.T) map[string]string {
	guides, _ := filepath.Glob(testenv.Root("docs", "*.md"))
	reference, _ := filepath.Glob(testenv.Root("docs", "reference", "*.md"))
	top, _ := filepath.Glob(testenv.Root("*.md"))
	texts := map[string]string{}
	for _, path := range slices.Concat(guides, reference, top) {
		texts[path] = testenv.ReadFile(t, path)
	}
	return texts
}

// followPage runs a page's sh blocks as one script, in a folder that has the
// examples, with the programs in bin on PATH.
func followPage(t *testing.T, text, bin, examples string) {
	commands := strings.Join(fencedBlocks(text, "sh"), "")
	for _, tool := range []string{"curl", "jq", "kubectl", "helm", "oras", "crane", "skopeo", "git"} {
		if slices.Contains(strings.Fields(commands), tool) {
			testenv.Tool(t, tool)
		}
	}
	sh := testenv.NewShell(t, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	if err := os.CopyFS(sh.Path("examples"), os.DirFS(examples)); err != nil {
		t.Fatal(err)
	}
	addr := testenv.FreeAddr(t)
	script := strings.ReplaceAll(commands, "127.0.0.1:8080", addr)

	cmd := sh.Command("bash", "-c", "set -exo pipefail\n"+script)
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, 100*time.Millisecond
	out, _ := cmd.CombinedOutput()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // its servers
	if !cmd.ProcessState.Success() {
		t.Errorf("%v:\n%s", cmd.ProcessState, out[max(0, len(out)-3000):])
	}
}

func TestTheCommandsInTheDocsRun(t *testing.T) {
	testenv.Program(t, "bundlectl")
	bin := filepath.Dir(testenv.Program(t, "bundle-server"))
	for path, text := range pages(t) {
		if len(fencedBlocks(text, "sh")) > 0 {
			t.Run(filepath.Base(path), func(t *testing.T) { followPage(t, text, bin, testenv.Root("examples")) })
		}
	}
}

// Commands that need an outside service cannot run here, but must exist.
func TestTheOtherCommandsInTheDocsHaveRealFlags(t *testing.T) {
	sh := testenv.NewShell(t)
	command := regexp.MustCompile(`(?m)(?:^\$ |^  |\| )(bundlectl|bundle-server|bundle-operator)((?: [a-z]+){0,2})( [^|\n]*)?`)
	helps, checked := map[string]string{}, 0
	for path, text := range pages(t) {
		blocks := slices.Concat(fencedBlocks(text, "console"), fencedBlocks(text, "text"), fencedBlocks(text, "bash"))
		for _, m := range command.FindAllStringSubmatch(strings.ReplaceAll(strings.Join(blocks, ""), "\\\n", ""), -1) {
			if _, ok := helps[m[1]+m[2]]; !ok {
				helps[m[1]+m[2]] = sh.Run(m[1], append(strings.Fields(m[2]), "--help")...).OK().Stdout
			}
			for _, flag := range regexp.MustCompile(`--[a-z][a-z0-9-]*`).FindAllString(m[3], -1) {
				if checked++; !regexp.MustCompile(`(?m)^ +(-\w, )?` + flag + `\s`).MatchString(helps[m[1]+m[2]]) {
					t.Errorf("%s: %s%s has no %s", filepath.Base(path), m[1], m[2], flag)
				}
			}
		}
	}
	if checked < 50 {
		t.Errorf("only %d flags were checked", checked)
	}
}

func TestTheDocsLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for path, text := range texts {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil || (m[2] != "" && !slices.Contains(anchors(texts[target]), m[2])) {
				t.Errorf("%s: %s leads nowhere", filepath.Base(path), m[0])
			}
		}
	}
}

func anchors(text string) (names []string) {
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(regexp.MustCompile(`[^a-z0-9 -]`).ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}
