package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cli"
)

func TestFlagsThatChangeNothingAreNotPassedOverInSilence(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("BUNDLECTL_CATALOG", filepath.Join(dir, "catalog"))
	lock := filepath.Join(dir, "addons.lock")
	const source = "apiVersion: v1\nkind: Namespace\nmetadata: {name: app}\n"
	for _, c := range []struct {
		args   []string
		status int
		stderr string // empty: no warning at all
	}{
		{[]string{"push", "-", "--name", "app", "--version", "1.0.0", "--channel", "stable"}, 0, ""},
		{[]string{"resolve", "app", "--kubernetes", "1.31", "--lock", lock}, 0, ""},
		{[]string{"render", "--lock", lock, "--kubernetes", "v1.31.4+k3s1"}, 0, ""},
		{[]string{"render", "--lock", lock, "--kubernetes", "1.20"}, 0, "resolved for Kubernetes 1.31, and its add-ons may not fit 1.20"},
		{[]string{"render", "--lock", lock, "--kubernetes", "131"}, 2, "not a Kubernetes version"},
		{[]string{"render", "--lock", lock, "-o", "json"}, 0, `use "bundlectl resolve"`},
		{[]string{"pull", "app@1.0.0", "-o", "json"}, 0, `use "bundlectl inspect"`},
		{[]string{"pull", "app@1.0.0", "-o", "app.tar"}, 2, "as --out"},
	} {
		var stdout, stderr strings.Builder
		status := cli.Main(c.args, strings.NewReader(source), &stdout, &stderr)
		got := stderr.String()
		if status != c.status || !strings.Contains(got, c.stderr) || (c.stderr == "" && strings.Contains(got, "warning:")) {
			t.Errorf("%v: status %d and %q, want %d and %q", c.args, status, got, c.status, c.stderr)
		}
	}
}

func TestALockOverTwoChannelsIsVerifiedAgainstEach(t *testing.T) {
	inNewFolder(t)
	t.Setenv("BUNDLECTL_CATALOG", "catalog")
	testenv.WriteFile(t, "addons.yaml", "apiVersion: bundlectl.dev/v1\nkind: AddonList\naddons: [{name: one}, {name: two, channel: alpha}]\n")
	try(t, []attempt{
		{"key generate --out release", 0, "generated"},
		{"push one --channel stable --key release.key", 0, "pushed"},
		{"push two --channel alpha --key release.key", 0, "pushed"},
		{"plan -f addons.yaml --from 1.30 --to 1.31 --lock-dir locks", 0, "reaches 1.31"},
		{"render --lock locks/1.30-to-1.31.lock --trust release.pub", 0, "name: two"},
	}...)
}

func TestListsAndLocksGoTheWayOfNames(t *testing.T) {
	inNewFolder(t)
	t.Setenv("BUNDLECTL_CATALOG", "catalog")
	list := func(file, items string) {
		testenv.WriteFile(t, file, "apiVersion: bundlectl.dev/v1\nkind: AddonList\naddons: ["+items+"]\n")
	}
	list("requires.yaml", "{name: two, requires: [{name: one}]}")
	list("direct.yaml", "{name: two, path: two, requires: [{name: one}]}")
	list("labels.yaml", "{name: two, labels: {team: edge}}")
	list("newer.yaml", "{name: two, version: '>=2'}")
	list("nothing.yaml", `{name: two, patches: [{patch: "$patch: delete", target: {kind: Namespace}}]}`)
	try(t, []attempt{
		{"push one --channel stable --kubernetes <1.25", 0, "pushed"},
		{"push two --channel stable", 0, "pushed"},
		{"plan two --from 1.24 --to 1.26", 0, "reaches 1.26"},
		{"plan -f requires.yaml --from 1.24 --to 1.26", 3, "one blocks"},
		{"plan -f direct.yaml --from 1.24 --to 1.26", 3, "one blocks"},
		{"render -f nothing.yaml --kubernetes 1.24", 0, ""},
		{"resolve -f requires.yaml --kubernetes 1.24 --lock both.lock", 0, "one"},
		{"resolve -f direct.yaml --kubernetes 1.24 --lock direct.lock", 0, "two"},
		{"resolve one --kubernetes 1.24 --lock one.lock", 0, "one"},
		{"render -f labels.yaml --lock both.lock", 0, "team: edge"},
		{"render -f newer.yaml --lock both.lock", 1, "it has 1.0.0, and the list asks for >=2"},
		{"render -f labels.yaml --lock one.lock", 1, "no version of two"},
		{"render -f direct.yaml --lock direct.lock", 0, "name: two"},
		{"render --lock direct.lock", 1, "give its AddonList with -f"},
		{"channel yank stable two@1.0.0 --reason leaks --force", 0, ""},
		{"render --lock both.lock", 0, "two@1.0.0 is yanked from stable: leaks"},
	}...)
	testenv.WriteFile(t, "two/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: other}\n")
	try(t, attempt{"render -f direct.yaml --lock direct.lock", 4, "has changed since it was locked"})
}
