package publish_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/internal/catalog/store/dir"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
	"bundlectl.dev/pkg/trust"
)

// origin is a catalog under test.
type origin struct {
	t     *testing.T
	store store.Store
	opts  publish.Options
}

func newOrigin(t *testing.T) *origin {
	return &origin{t: t, store: store.NewTree(dir.New(t.TempDir()))}
}

func (o *origin) with(opts publish.Options) *origin { return &origin{o.t, o.store, opts} }

func (o *origin) writer() *publish.Writer {
	o.t.Helper()
	return must(publish.Open(o.t.Context(), o.store, o.opts))(o.t)
}

// must takes a call's two results, and gives the first unless the second is an error.
func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func refuses[T any](_ T, err error) func(*testing.T, ...string) error {
	return func(t *testing.T, phrases ...string) error {
		t.Helper()
		for _, phrase := range phrases {
			if err == nil || !strings.Contains(err.Error(), phrase) {
				t.Fatalf("got %v, want an error with %q", err, phrase)
			}
		}
		return err
	}
}

// build makes a bundle from "NAME@VERSION; RANGE; REQUIREMENT...".
func build(t *testing.T, line string) *bundle.Bundle {
	t.Helper()
	parts := append(strings.Split(line, "; "), "")
	name, version, _ := strings.Cut(parts[0], "@")
	meta := bundle.Metadata{Name: name, Version: version, Kubernetes: parts[1]}
	for _, ref := range parts[2:max(2, len(parts)-1)] {
		name, versions, _ := strings.Cut(ref, "@")
		meta.Requires = append(meta.Requires, bundle.Requirement{Name: name, Version: versions})
	}
	objects := must(storetest.Bundle(t, name, version, "").Objects())(t)
	return must(bundle.New(meta, objects, bundle.Options{}))(t)
}

func (o *origin) tryPush(name string, lines ...string) (*publish.Report, error) {
	var items []publish.Item
	for _, line := range lines {
		items = append(items, publish.Item{Bundle: build(o.t, line), Channels: []string{name}})
	}
	return o.writer().Push(o.t.Context(), items, publish.PushOptions{})
}

func (o *origin) push(name string, lines ...string) *publish.Report {
	o.t.Helper()
	return must(o.tryPush(name, lines...))(o.t)
}

func (o *origin) edit(name, ref string, edit channel.Edit) (*publish.Report, error) {
	return o.writer().Edit(o.t.Context(), name, refs(ref), edit)
}

func refs(all ...string) (refs []publish.Ref) {
	for _, ref := range all {
		addon, version, _ := strings.Cut(ref, "@")
		refs = append(refs, publish.Ref{Addon: addon, Version: version})
	}
	return refs
}

func (o *origin) channel(name string) *channel.Channel {
	o.t.Helper()
	return must(client.FromSource(o.store, client.Options{}).Channel(o.t.Context(), name))(o.t)
}

// offers requires that a minor gets this version of an add-on; "" is none.
func (o *origin) offers(name, addon string, minor int, want string) {
	o.t.Helper()
	if got, _ := routes.PickFor(o.channel(name), addon, kube.Minor(minor)); got.Version != want {
		o.t.Errorf("%s offers %s@%s to 1.%d, want %q", name, addon, got.Version, minor, want)
	}
}

var yank = channel.Edit{Op: channel.OpYank, Reason: "leaks"}

func TestTheRangeSurvivesPushCertifyAndPromote(t *testing.T) {
	o := newOrigin(t)
	o.push("alpha", "app@1.0.0; >=1.27 <=1.29", "app@1.5.0; >=1.27 <=1.28", "app@2.0.0; >=1.30 <=1.31", "app@0.9.0; >=1.27 <=1.28")
	must(o.writer().Add(t.Context(), "alpha", refs("app@2.0.0"), publish.AddOptions{Kubernetes: new(">=1.30 <=1.33")}))(t)
	if r := o.push("alpha", "app@2.0.0; >=1.30 <=1.31"); len(r.Channels[0].Changes) > 0 {
		t.Errorf("pushing again undid the certified range: %v", r.Channels[0].Changes)
	}
	must(o.writer().Promote(t.Context(), "alpha", "stable", refs("app"), nil))(t)
	for minor, want := range map[int]string{26: "", 28: "1.5.0", 29: "1.0.0", 33: "2.0.0", 34: ""} {
		o.offers("stable", "app", minor, want)
	}
	if o.channel("stable").Entry("app", "0.9.0") != nil {
		t.Error("a version that no minor picks was promoted")
	}
}

func TestMovesAreReportedByMinorAndADryRunWritesNothing(t *testing.T) {
	root := t.TempDir()
	o := &origin{t: t, store: store.NewTree(dir.New(root))}
	o.with(publish.Options{DryRun: true}).push("stable", "lib@1.0.0")
	if left := must(os.ReadDir(root))(t); len(left) > 0 {
		t.Fatalf("a dry run left %v", left)
	}
	o.push("stable", "lib@1.0.0; >=1.20 <=1.30", "app@1.0.0; >=1.20; lib")
	got := fmt.Sprint(o.with(publish.Options{DryRun: true}).push("stable", "lib@2.0.0; >=1.29 <=1.31").Channels[0].Moves)
	if want := "[{app [1.31]  1.0.0} {lib [1.29 1.30] 1.0.0 2.0.0} {lib [1.31]  2.0.0}]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	o.offers("stable", "lib", 30, "1.0.0")
}

func TestNoRequirementIsLeftUnmetUnlessForced(t *testing.T) {
	o := newOrigin(t)
	_ = refuses(o.tryPush("stable", "app@1.0.0; >=1.20; lib@>=2"))(t, "unmet", "app@1.0.0", "lib", "leave a requirement unmet")
	if tags := must(o.store.Tags(t.Context(), "app"))(t); len(tags) > 0 {
		t.Errorf("a refused push stored %v", tags)
	}
	r := o.push("stable", "app@1.0.0; >=1.20; lib@>=2", "lib@1.0.0", "lib@2.0.0; >=1.22")
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], ">=1.20 <1.22") {
		t.Errorf("got warnings %q, want one for the minors that lib lacks", r.Warnings)
	}
	_ = refuses(o.edit("stable", "lib@2.0.0", channel.Edit{Op: channel.OpRemove}))(t, "unmet", "app@1.0.0")
	_ = refuses(o.edit("stable", "lib@2.0.0", yank))(t, "unmet", "leaks")
	_ = refuses(o.writer().Promote(t.Context(), "stable", "canary", refs("app"), nil))(t, "unmet")
	must(o.edit("stable", "lib@1.0.0", channel.Edit{Op: channel.OpRemove}))(t)
	must(o.with(publish.Options{Force: true}).edit("stable", "lib@2.0.0", yank))(t)
	o.offers("stable", "app", 30, "")
}

func TestPushingAgainNeitherUnyanksNorFinishesARollout(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", "app@1.0.0", "app@2.0.0", "app@3.0.0")
	must(o.edit("stable", "app@2.0.0", yank))(t)
	must(o.edit("stable", "app@3.0.0", channel.Edit{Op: channel.OpRollout, Percent: 10}))(t)
	if r := o.push("stable", "app@2.0.0", "app@3.0.0"); len(r.Warnings) != 2 {
		t.Errorf("got warnings %q", r.Warnings)
	}
	o.offers("stable", "app", 30, "1.0.0")
	_ = refuses(o.writer().Promote(t.Context(), "stable", "lts", refs("app@2.0.0"), nil))(t, "yanked", "leaks")
	must(o.edit("stable", "app@3.0.0", channel.Edit{Op: channel.OpRollout, Percent: 100}))(t)
	o.offers("stable", "app", 30, "3.0.0")
}

func TestYankEverywhere(t *testing.T) {
	o := newOrigin(t)
	o.push("alpha", "app@1.0.0", "app@2.0.0")
	o.push("stable", "app@1.0.0", "app@2.0.0")
	o.push("lts", "app@1.0.0")
	if r := must(o.writer().EditEverywhere(t.Context(), refs("app@2.0.0"), yank))(t); len(r.Channels) != 2 {
		t.Errorf("edited %v", r.Channels)
	}
	o.offers("alpha", "app", 30, "1.0.0")
	o.offers("stable", "app", 30, "1.0.0")
	_ = refuses(o.writer().EditEverywhere(t.Context(), refs("app@9.0.0"), yank))(t, "in no channel")
}

func TestRollbackKeepsYanksAndYanksWhatWasAdded(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", "a@1.0.0", "b@1.0.0", "b@2.0.0", "c@1.0.0", "d@1.0.0; <=1.29")
	o.push("stable", "a@2.0.0", "e@1.0.0")
	must(o.edit("stable", "b@2.0.0", yank))(t)
	for _, ref := range []string{"b@2.0.0", "c@1.0.0", "e@1.0.0"} {
		must(o.edit("stable", ref, channel.Edit{Op: channel.OpRemove}))(t)
	}
	must(o.writer().Add(t.Context(), "stable", refs("d@1.0.0"), publish.AddOptions{Kubernetes: new("")}))(t)

	r := must(o.writer().Rollback(t.Context(), "stable", 1))(t)
	for addon, want := range map[string]string{"a": "1.0.0", "b": "1.0.0", "c": "1.0.0", "d": "", "e": ""} {
		o.offers("stable", addon, 30, want)
	}
	ch := o.channel("stable")
	if ch.Head.Sequence != 8 || ch.Entry("a", "2.0.0").Yanked == nil || ch.Entry("e", "1.0.0").Yanked == nil {
		t.Errorf("want a new head that yanks what was added, got %+v", r.Channels)
	}
	_ = refuses(o.writer().Rollback(t.Context(), "stable", 9))(t, "1 to 8")
}

func TestRepackTakesTheNextBuildNumber(t *testing.T) {
	o := newOrigin(t)
	for i, step := range [][3]string{
		{"1.2.3", "a", "1.2.3"}, {"1.2.3", "a", "1.2.3"}, {"1.2.3", "b", "1.2.3+1"}, {"1.2.3", "b", "1.2.3+1"},
		{"1.2.3", "a", "1.2.3+2"}, {"1.2.3+9", "c", "1.2.3+9"}, {"1.2.3", "d", "1.2.3+10"},
		{"1.2.3+eks", "e", "1.2.3+eks"}, {"1.2.3+eks", "f", "1.2.3+eks.1"},
	} {
		items := []publish.Item{{Bundle: storetest.Bundle(t, "app", step[0], step[1])}}
		r := must(o.writer().Push(t.Context(), items, publish.PushOptions{Repack: true}))(t)
		if got := r.Bundles[0].Version; got != step[2] {
			t.Errorf("step %d: got %s, want %s", i, got, step[2])
		}
	}
}

func TestRepackKeepsTheBuildsOfOneVersionApart(t *testing.T) {
	o := newOrigin(t)
	for i, step := range [][2]string{
		// The sides of a split, together or one at a time.
		{"a@1.0.0; <1.25, a@1.0.0+2; >=1.25", "1.0.0 1.0.0+2"}, {"a@1.0.0; <1.25, a@1.0.0+2; >=1.25", "1.0.0 1.0.0+2"}, {"a@1.0.0; <1.25", "1.0.0"},
		{"a@1.0.0; <1.24, a@1.0.0+2; >=1.24", "1.0.0+3 1.0.0+4"}, {"a@1.0.0+2; >=1.24, a@1.0.0; <1.24", "1.0.0+4 1.0.0+3"},
		// Where they overlap, the later one stays the newer.
		{"b@1.0.0+1; *, b@1.0.0+2; >=1.25", "1.0.0+1 1.0.0+2"}, {"b@1.0.0+1; *, b@1.0.0+2; >=1.25", "1.0.0+1 1.0.0+2"},
		{"b@1.0.0+1; >=1.20, b@1.0.0+2; >=1.25", "1.0.0+3 1.0.0+4"}, {"b@1.0.0+1; >=1.20, b@1.0.0+2; >=1.25", "1.0.0+3 1.0.0+4"},
	} {
		var items []publish.Item
		for line := range strings.SplitSeq(step[0], ", ") {
			items = append(items, publish.Item{Bundle: build(t, line)})
		}
		var got []string
		for _, b := range must(o.writer().Push(t.Context(), items, publish.PushOptions{Repack: true}))(t).Bundles {
			got = append(got, b.Version)
		}
		if strings.Join(got, " ") != step[1] {
			t.Errorf("step %d: got %s, want %s", i, got, step[1])
		}
	}
}

func TestTheSameObjectsKeepTheStoredArtifact(t *testing.T) {
	o := newOrigin(t)
	first := o.push("alpha", "app@1.0.0; >=1.20").Bundles[0]
	b := build(t, "app@1.0.0; >=1.20")
	respelt := must(bundle.New(b.Config.Metadata, must(b.Objects())(t), bundle.Options{StandardConfigType: true}))(t)
	r := must(o.writer().Push(t.Context(), []publish.Item{{Bundle: respelt, Channels: []string{"stable"}}}, publish.PushOptions{}))(t)
	if got := o.channel("stable").Entry("app", "1.0.0").Digest; got != first.Digest || r.Bundles[0].Status != "unchanged" {
		t.Errorf("got %s and %+v, want the first artifact", got, r.Bundles)
	}
	_ = refuses(o.tryPush("stable", "app@1.0.0; >=1.21"))(t, "different Kubernetes ranges", "never changes")
	_ = refuses(o.tryPush("stable", "new@1.0.0; >=1.21", "new@1.0.0"))(t, "two sources")
}

// rewrite replaces stable's one entry list, as another release might have written it.
func (o *origin) rewrite(edit func(list, index string) (string, string)) {
	ch := o.channel("stable")
	old := ch.Index.Addons[0]
	list, index := edit(string(ch.Lists[old.Name].Raw), string(ch.Index.Raw))
	ref := channel.RefTo([]byte(list))
	index = strings.Replace(index, fmt.Sprintf(`%s","size":%d`, old.Digest, old.Size), fmt.Sprintf(`%s","size":%d`, ref.Digest, ref.Size), 1)
	ch.Head.Index = channel.RefTo([]byte(index))
	head := must(trust.Seal(channel.HeadPayloadType, must(document.Marshal(ch.Head))(o.t), nil))(o.t)
	if err := o.store.SetHead(o.t.Context(), "stable", &store.Next{Head: head, Documents: [][]byte{[]byte(list), []byte(index)}}); err != nil {
		o.t.Fatal(err)
	}
}

func TestWhatANewerReleaseWroteIsReadButNeverRewritten(t *testing.T) {
	for field, picked := range map[string]string{`"colour":"red",`: "2.0.0", `"arch":"arm","critical":["arch"],`: "1.0.0"} {
		o := newOrigin(t)
		o.push("stable", "app@1.0.0", "app@2.0.0")
		o.rewrite(func(list, index string) (string, string) {
			return strings.Replace(list, `"version":"2.0.0",`, `"version":"2.0.0",`+field, 1), index
		})
		o.offers("stable", "app", 30, picked)
		_, pushErr := o.tryPush("stable", "app@3.0.0")
		_, promoteErr := o.writer().Promote(t.Context(), "stable", "lts", refs("app@2.0.0"), nil)
		if !errors.Is(pushErr, document.ErrNewer) || !errors.Is(promoteErr, document.ErrNewer) {
			t.Errorf("with %s: got %v and %v", field, pushErr, promoteErr)
		}
		o.push("stable", "other@1.0.0") // its list is left as it is
	}
}

func TestRefreshUsesTheNewerTable(t *testing.T) {
	o := newOrigin(t)
	objects := must(manifest.Parse("psp.yaml", []byte("{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: p}}")))(t)
	b := must(bundle.New(bundle.Metadata{Name: "app", Version: "1.0.0"}, objects, bundle.Options{}))(t)
	if err := storetest.Push(t.Context(), o.store, b); err != nil {
		t.Fatal(err)
	}
	newest := o.channel("stable").Index.NewestKubernetes
	o.rewrite(func(list, index string) (string, string) { // as a release that knew 1.22 would
		return strings.ReplaceAll(list, `"before":"1.25.0"`, `"before":"1.99.0"`), strings.Replace(index, `"`+newest+`"`, `"1.22"`, 1)
	})
	o.offers("stable", "app", 25, "1.0.0")
	if o.push("stable", "other@1.0.0"); o.channel("stable").Index.NewestKubernetes != "1.22" {
		t.Error("a push vouched for ranges that it did not work out")
	}

	must(o.writer().Refresh(t.Context(), "stable"))(t)
	o.offers("stable", "app", 25, "")
	if got := o.channel("stable").Index.NewestKubernetes; got != newest {
		t.Errorf("the index knows %s, want %s", got, newest)
	}
	if r := must(o.writer().Refresh(t.Context(), "stable"))(t); len(r.Channels[0].Changes) > 0 {
		t.Errorf("a second refresh changed %v", r.Channels[0].Changes)
	}
}

func TestThePublisherHearsOfTheSizeLimitFirst(t *testing.T) {
	o := newOrigin(t).with(publish.Options{MaxIndexBytes: 4000})
	warned := false
	for i := 0; ; i++ {
		r, err := o.tryPush("stable", fmt.Sprintf("app@1.%d.0", i))
		if err != nil {
			_ = refuses(r, err)(t, "4000", "too large")
			break
		}
		warned = warned || slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.Contains(w, "raise their limit") })
	}
	if !warned {
		t.Error("the refusal came with no warning before it")
	}
	must(client.FromSource(o.store, client.Options{MaxIndexBytes: 4000}).Channel(t.Context(), "stable"))(t)
	_ = refuses(client.FromSource(o.store, client.Options{MaxIndexBytes: 3000}).Channel(t.Context(), "stable"))(t, "3000", "too large")
}

func TestTheOriginIsFixedAtTheFirstWrite(t *testing.T) {
	o := newOrigin(t)
	o.with(publish.Options{Origin: "production"}).push("stable", "app@1.0.0")
	if o.push("alpha", "app@1.0.0"); o.channel("alpha").Head.Origin != "production" {
		t.Errorf("a second channel has origin %q", o.channel("alpha").Head.Origin)
	}
	_ = refuses(publish.Open(t.Context(), o.store, publish.Options{Origin: "staging"}))(t, `"production"`, `"staging"`)
}

func TestAHeadStaysSmall(t *testing.T) {
	o := newOrigin(t)
	var lines []string
	for i := range 150 {
		lines = append(lines, fmt.Sprintf("app@1.%d.0", i))
	}
	if o.push("stable", lines...); len(o.channel("stable").Head.Changes)+o.channel("stable").Head.MoreChanges != 150 || o.channel("stable").Head.MoreChanges == 0 {
		t.Errorf("the head does not account for 150 changes in fewer lines")
	}
	for i := range 100 {
		must(o.edit("stable", "app@1.0.0", channel.Edit{Op: channel.OpRollout, Percent: i}))(t)
	}
	if size := len(o.channel("stable").Head.Raw); size > 4096 {
		t.Errorf("the head has grown to %d bytes", size)
	}
}

func TestUninstallableJudgesWhatPushWouldEnter(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", "lib@1.0.0", "app@1.0.0; ; lib")
	stored := build(t, "app@1.0.0; ; lib")
	respelled := must(bundle.New(stored.Config.Metadata, must(stored.Objects())(t), bundle.Options{StandardConfigType: true}))(t)
	for b, want := range map[*bundle.Bundle]string{respelled: "", build(t, "app@1.0.0; ; absent"): "app@1.0.0"} {
		got := ""
		for _, u := range must(o.writer().Uninstallable(t.Context(), []publish.Item{{Bundle: b, Channels: []string{"stable"}}}, publish.PushOptions{Repack: true}))(t) {
			got += u.Ref
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
