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
