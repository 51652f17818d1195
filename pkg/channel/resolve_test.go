package channel_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/channeltest"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/kube"
)

func picksOf(r *channel.Resolution) string { return strings.Trim(fmt.Sprint(r.Addons), "[]") }

func TestResolve(t *testing.T) {
	for _, tt := range []struct {
		name     string
		channel  []string
		ask      string
		cluster  string // 1.31 if empty
		query    channel.Query
		want     string
		warnings []string
		failure  string
	}{
		{name: "newest by semver", channel: []string{"a@1.9.0", "a@1.10.0", "a@1.10.0-rc.2"}, ask: "a", want: "a@1.10.0"},
		{name: "pre-releases count", channel: []string{"a@1.9.0", "a@2.0.0-rc.1"}, ask: "a", want: "a@2.0.0-rc.1"},
		{name: "repackaged", channel: []string{"a@1.2.3", "a@1.2.3+2", "a@1.2.3+10"}, ask: "a", want: "a@1.2.3+10"},
		{name: "exact is exact", channel: []string{"a@1.2.3", "a@1.2.3+2"}, ask: "a@1.2.3", want: "a@1.2.3"},
		{name: "older for an older cluster", channel: []string{"a@2.0.0; kube >=1.30", "a@1.0.0; kube >=1.27"}, ask: "a", cluster: "1.28", want: "a@1.0.0"},
		{name: "each candidate's reason", channel: []string{"a@2.0.0; kube >=1.30", "a@1.0.0; kube >=1.27"}, ask: "a", cluster: "1.26",
			failure: `nothing fits a on Kubernetes 1.26 in channel stable:
  a@2.0.0 needs Kubernetes >=1.30
  a@1.0.0 needs Kubernetes >=1.27
  it would fit Kubernetes 1.27 to 1.34`},
		{name: "part of a minor", channel: []string{"a@1.0.0; kube >=1.32.3 <1.33"}, ask: "a", cluster: "1.32", failure: "only a part of 1.32: give the patch version too"},
		{name: "another version would fit", channel: []string{"a@2.0.0; kube >=1.33", "a@1.0.0"}, ask: "a@2", failure: "a@1.0.0 would fit in place of a@2"},
		{name: "no such version", channel: []string{"a@1.0.0"}, ask: "a@3", failure: "a@3 is asked for, but no a in the channel is such a version (it has 1.0.0)"},
		{name: "misspelt", channel: []string{"metallb@1.0.0", "flannel@1.0.0"}, ask: "metalb", failure: "metalb is not in the channel: did you mean metallb?"},
		{name: "newer cluster", channel: []string{"a@1.0.0"}, ask: "a", cluster: "v1.35.1", want: "a@1.0.0", warnings: []string{"1.35 is newer than 1.34"}},
		{name: "older cluster", channel: []string{"a@1.0.0"}, ask: "a", cluster: "1.15", want: "a@1.0.0", warnings: []string{"1.15 is older than 1.16"}},

		{name: "yanked is passed over", channel: []string{"a@2.0.0; yanked leaks", "a@1.0.0"}, ask: "a", want: "a@1.0.0"},
		{name: "yanked by range", channel: []string{"a@2.0.0; yanked leaks"}, ask: "a@2", failure: `a@2.0.0 is yanked: "leaks"`},
		{name: "yanked by exact version", channel: []string{"a@2.0.0; yanked leaks"}, ask: "a@2.0.0", want: "a@2.0.0", warnings: []string{`a@2.0.0 is yanked: "leaks"`}},
		{name: "a set cannot pin what is yanked", channel: []string{"set@2.0.0; requires a@2.0.0", "set@1.0.0; requires a@1.0.0", "a@2.0.0; yanked leaks", "a@1.0.0"},
			ask: "set", want: "a@1.0.0 set@1.0.0"},
		{name: "no id sees no rollout", channel: []string{"a@2.0.0; rollout 99"}, ask: "a", failure: "rolled out to 99% of clusters, and the query has no cluster id"},
		{name: "unknown critical field", channel: []string{"a@2.0.0; critical arch", "a@1.0.0; critical rollout"}, ask: "a", want: "a@1.0.0", warnings: []string{`"arch"`}},
		{name: "unreadable requirement", channel: []string{"a@2.0.0; requires b@?!", "a@1.0.0", "b@1.0.0"}, ask: "a", want: "a@1.0.0", warnings: []string{"upgrade bundlectl"}},

		{name: "dependencies first", channel: []string{"app@1.0.0; requires lib", "lib@1.0.0; requires base", "base@1.0.0", "z@1.0.0"}, ask: "z app", want: "z@1.0.0 base@1.0.0 lib@1.0.0 app@1.0.0"},
		{name: "backtracks", channel: []string{"app@2.0.0; requires lib@2", "app@1.0.0; requires lib@1", "lib@2.0.0; kube >=1.33", "lib@1.0.0"}, ask: "app", want: "lib@1.0.0 app@1.0.0"},
		{name: "the first named wins", channel: []string{"a@2.0.0; requires c@2", "a@1.0.0; requires c@1", "b@2.0.0; requires c@1", "b@1.0.0; requires c@2", "c@1.0.0", "c@2.0.0"},
			ask: "b a", want: "c@1.0.0 b@2.0.0 a@1.0.0"},
		{name: "conflict", channel: []string{"a@1.0.0; requires mid", "mid@1.0.0; requires c@>=2", "b@1.0.0; requires c@<2", "c@1.0.0", "c@2.0.0"}, ask: "a b",
			failure: "b@1.0.0 requires c@<2, and a@1.0.0 requires mid; mid@1.0.0 requires c@>=2, but no c in the channel meets them all (it has 2.0.0 and 1.0.0)"},
		{name: "conflict with the query", channel: []string{"a@1.0.0; requires c@>=2", "c@1.0.0", "c@2.0.0"}, ask: "c@1 a", failure: "a@1.0.0 requires c@>=2, but c@1 is asked for"},
		{name: "dependency does not fit", channel: []string{"a@1.0.0; requires c", "c@1.0.0; kube <1.25"}, ask: "a", failure: "a@1.0.0 requires c, but c@1.0.0 needs Kubernetes <1.25\n  it would fit Kubernetes 1.16 to 1.24"},
		{name: "dependency is missing", channel: []string{"a@1.0.0; requires c@1"}, ask: "a", failure: "a@1.0.0 requires c@1, which is not in the channel"},
		{name: "cycle", channel: []string{"a@1.0.0; requires b", "b@1.0.0; requires c", "c@1.0.0; requires a"}, ask: "a",
			failure: "c@1.0.0 requires a@1.0.0, which requires b@1.0.0, which requires c@1.0.0: a cycle"},
		{name: "an older version has no cycle", channel: []string{"a@1.0.0; requires b", "b@2.0.0; requires a", "b@1.0.0"}, ask: "a", want: "b@1.0.0 a@1.0.0"},

		{name: "after its kinds", channel: []string{"app@1.0.0; needs x.io/v1/X", "op@1.0.0; serves x.io/v1/X"}, ask: "app op", want: "op@1.0.0 app@1.0.0"},
		{name: "who would define a kind", channel: []string{"app@1.0.0; needs x.io/v1/X; needs y.io/v1/Y", "op@1.0.0; serves x.io/v1/X", "other@1.0.0; serves x.io/v1/Z"}, ask: "app", want: "app@1.0.0",
			warnings: []string{"uses x.io/v1/X, which no selected add-on defines: op would", "uses y.io/v1/Y, which no selected add-on defines: no add-on in the channel does"}},
		{name: "kind in another version", channel: []string{"app@1.0.0; needs x.io/v1/X", "op@1.0.0; serves x.io/v2/X"}, ask: "app op", want: "app@1.0.0 op@1.0.0", warnings: []string{"only in other versions"}},
		{name: "requires outranks kinds", channel: []string{"app@1.0.0; needs x.io/v1/X", "op@1.0.0; serves x.io/v1/X; requires app"}, ask: "op", want: "app@1.0.0 op@1.0.0", warnings: []string{"apply the CRDs first"}},

		{name: "cannot skip", channel: []string{"a@3.0.0; from >=2", "a@2.0.0", "a@1.0.0"}, ask: "a", query: channel.Query{Installed: map[string]string{"a": "1.0.0"}},
			want: "a@2.0.0", warnings: []string{"a@3.0.0 was passed over: it upgrades only from >=2, and 1.0.0 is installed"}},
		{name: "provided", channel: []string{"a@2.0.0; requires b@2", "a@1.0.0; requires b@1; requires c@5"}, ask: "a", query: channel.Query{Provided: map[string]string{"b": "1.4.0", "c": ""}}, want: "a@1.0.0"},
		{name: "constraints select nothing", channel: []string{"a@1.0.0; requires b", "b@2.0.0", "b@1.0.0", "c@1.0.0"}, ask: "a", query: channel.Query{Constraints: channeltest.Refs("b@1", "c@9")}, want: "b@1.0.0 a@1.0.0"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			q := tt.query
			q.Addons, q.Kubernetes = channeltest.Refs(strings.Fields(tt.ask)...), kube.Minor(31)
			if tt.cluster != "" {
				q.Kubernetes, _ = kube.ParseVersion(tt.cluster)
			}
			r, err := channel.Resolve(channeltest.New(t, tt.channel...), q)
			if tt.failure != "" {
				if !errors.Is(err, channel.ErrNothingFits) || !strings.Contains(err.Error(), tt.failure) {
					t.Fatalf("got %v, %v\nwant %s", r, err, tt.failure)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if got := picksOf(r); got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
			if r.Warnings == nil || !slices.EqualFunc(r.Warnings, tt.warnings, strings.Contains) {
				t.Errorf("got warnings %#v, want %q", r.Warnings, tt.warnings)
			}
		})
	}
}

func TestResolveTellsBadQueriesFromNoFit(t *testing.T) {
	c := channeltest.New(t, "a@1.0.0; requires b", "b@1.0.0")
	delete(c.Lists, "b")
	for name, q := range map[string]channel.Query{
		"no cluster version": {Addons: channeltest.Refs("a")},
		"bad range":          {Addons: channeltest.Refs("a@>>"), Kubernetes: kube.Minor(31)},
		"list not loaded":    {Addons: channeltest.Refs("a"), Kubernetes: kube.Minor(31)},
	} {
		if _, err := channel.Resolve(c, q); err == nil || errors.Is(err, channel.ErrNothingFits) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRolloutReachesItsShareAndNeverLeaves(t *testing.T) {
	tenth, half := channeltest.New(t, "a@2.0.0; rollout 10", "a@1.0.0"), channeltest.New(t, "a@2.0.0; rollout 50", "a@1.0.0")
	gets := func(c *channel.Channel, id string) bool {
		r, err := channel.Resolve(c, channel.Query{Addons: channeltest.Refs("a"), Kubernetes: kube.Minor(31), Cluster: id})
		if err != nil {
			t.Fatal(err)
		}
		return r.Addons[0].Version == "2.0.0"
	}
	var early, later int
	for i := range 10_000 {
		id := fmt.Sprint("cluster-", i)
		if gets(half, id) {
			later++
		}
		if gets(tenth, id) {
			if early++; !gets(half, id) {
				t.Fatalf("%s lost the version when the share rose", id)
			}
		}
	}
	if early < 900 || early > 1100 || later < 4800 || later > 5200 {
		t.Errorf("of 10,000 clusters, %d got a 10%% rollout and %d a 50%% one", early, later)
	}
}

// The bucket is a promise to every other reader of a channel. This one was
// worked out with sha256sum.
func TestRolloutBucketIsStable(t *testing.T) {
	const bucket = 35
	for share, want := range map[int]bool{bucket: false, bucket + 1: true} {
		if e := (channel.Entry{Version: "0.16.1", Rollout: &share}); e.OfferedTo("metallb", "prod-eu-1") != want {
			t.Errorf("at %d%%, want offered = %v", share, want)
		}
	}
}

func BenchmarkResolve(b *testing.B) {
	var lines []string
	for i := range 50 {
		lines = append(lines, fmt.Sprintf("a@1.%d.0; kube >=1.%d", i, 16+i/3))
	}
	c, q := channeltest.New(b, lines...), channel.Query{Addons: channeltest.Refs("a"), Kubernetes: kube.Minor(25)}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := channel.Resolve(c, q); err != nil {
			b.Fatal(err)
		}
	}
}
