package publish_test

import (
	"errors"
	"slices"
	"testing"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/store/storetest"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

// variantsOf makes app@version for Kubernetes 1.28 to 1.32, with other objects from 1.30 on.
func variantsOf(t *testing.T, version, content string) (items []publish.Item) {
	for i, offered := range []string{">=1.28 <1.30", ">=1.30 <1.33"} {
		meta := bundle.Metadata{
			Name: "app", Version: bundle.VariantVersion(version, kube.Minor(28+2*i)), Kubernetes: ">=1.28 <1.33", Variant: offered,
		}
		objects := must(storetest.Bundle(t, "app", version, content+offered).Objects())(t)
		items = append(items, publish.Item{Bundle: must(bundle.New(meta, objects, bundle.Options{}))(t), Channels: []string{"stable"}})
	}
	return items
}

func (o *origin) pushItems(items []publish.Item, repack bool) (*publish.Report, error) {
	return o.writer().Push(o.t.Context(), items, publish.PushOptions{Repack: repack})
}

func (o *origin) resolve(wanted string, minor int, cluster string) string {
	q := channel.Query{Addons: []bundle.Requirement{{Name: "app", Version: wanted}}, Kubernetes: kube.Minor(minor), Cluster: cluster}
	r, err := channel.Resolve(o.channel("stable"), q)
	if err != nil {
		return ""
	}
	return r.Addons[0].Version
}

func TestPeopleNameAVersionAndGetItsVariants(t *testing.T) {
	const older, newer = "2.0.0+0.k8s-1-28-0", "2.0.0+0.k8s-1-30-0"
	o := newOrigin(t)
	o.push("stable", "app@1.0.0")
	r := must(o.pushItems(variantsOf(t, "2.0.0", "a"), false))(t)
	if c := r.Channels[0]; c.Sequence != 2 || len(c.Changes) != 1 || c.Changes[0].String() != "add app@2.0.0" || len(c.Moves) != 1 {
		t.Errorf("got %+v, want one head, event and move", c)
	}
	for _, wanted := range []string{"", "2.0.0", "^2", "<=2.0.0", "1.5.0 || 2.0.0", ">=2.0.0 <2.0.0+1"} {
		if a, b := o.resolve(wanted, 29, ""), o.resolve(wanted, 30, ""); a != older || b != newer {
			t.Errorf("%q gives %s and %s", wanted, a, b)
		}
	}
	if e := o.channel("stable").Entry("app", older); !e.RunsOn().Contains(kube.Minor(32)) || e.Kubernetes.Contains(kube.Minor(30)) {
		t.Errorf("it is offered on %s and runs on %s", e.Kubernetes, e.RunsOn())
	}
	if pick, _, err := client.FromSource(o.store, client.Options{}).Exact(t.Context(), "stable", "app", "2.0.0"); pick.Version != newer {
		t.Errorf("got %s, %v", pick, err)
	}

	must(o.edit("stable", "app@2.0.0", channel.Edit{Op: channel.OpRollout, Percent: 50}))(t)
	for _, id := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		if (o.resolve("", 29, id) == older) != (o.resolve("", 30, id) == newer) {
			t.Errorf("upgrading Kubernetes moves cluster %s in or out of the rollout", id)
		}
	}
	must(o.edit("stable", "app@2.0.0", channel.Edit{Op: channel.OpRollout, Percent: 100}))(t)

	must(o.writer().Promote(t.Context(), "stable", "named", refs("app@2.0.0"), nil))(t)
	must(o.writer().Promote(t.Context(), "stable", "picked", refs("app"), nil))(t)
	must(o.writer().Add(t.Context(), "added", refs("app@2.0.0"), publish.AddOptions{}))(t)
	for _, name := range []string{"named", "picked", "added"} {
		o.offers(name, "app", 28, older)
		o.offers(name, "app", 32, newer)
	}
	must(o.writer().Add(t.Context(), "added", refs("app@2.0.0"), publish.AddOptions{Kubernetes: new(">=1.31 <=1.34")}))(t)
	o.offers("added", "app", 29, "")
	o.offers("added", "app", 34, newer)
	if r := must(o.writer().Refresh(t.Context(), "added"))(t); len(r.Channels[0].Changes) > 0 {
		t.Errorf("a refresh changed %v", r.Channels[0].Changes)
	}

	must(o.edit("stable", "app@2.0.0", yank))(t)
	must(o.edit("stable", "app@2.0.0", channel.Edit{Op: channel.OpRemove}))(t)
	must(o.pushItems(variantsOf(t, "2.0.0", "a"), false))(t)
	o.offers("stable", "app", 29, "1.0.0")
	o.offers("stable", "app", 30, "1.0.0")
	if got := o.resolve("2.0.0", 30, ""); got != newer {
		t.Errorf("a pin of the yanked version gives %q", got)
	}
	must(o.edit("stable", "app@2.0.0", channel.Edit{Op: channel.OpUnyank}))(t)
	o.offers("stable", "app", 29, older)
	must(o.writer().Purge(t.Context(), refs("app@2.0.0")[0], publish.PurgeOptions{}))(t)
	if tags := must(o.store.Tags(t.Context(), "app"))(t); !slices.Equal(tags, []string{"1.0.0"}) {
		t.Errorf("a purge left %v", tags)
	}
}

func TestARepackOutranksEveryVariant(t *testing.T) {
	o := newOrigin(t)
	plain := []publish.Item{{Bundle: build(t, "app@2.0.0; >=1.28 <1.33"), Channels: []string{"stable"}}}
	must(o.pushItems(plain, false))(t)
	for _, step := range []struct {
		items       []publish.Item
		want, state string
	}{
		{variantsOf(t, "2.0.0", "a"), "2.0.0+1.k8s-1-30-0", "pushed"},
		{variantsOf(t, "2.0.0", "a"), "2.0.0+1.k8s-1-30-0", "unchanged"},
		{slices.Concat(variantsOf(t, "2.0.0", "b")[:1], variantsOf(t, "2.0.0", "a")[1:]), "2.0.0+2.k8s-1-30-0", "pushed"},
		{plain, "2.0.0+3", "pushed"},
	} {
		if _, err := o.pushItems(step.items, false); len(step.items) > 1 && !errors.Is(err, publish.ErrImmutable) {
			t.Errorf("variants beside a plain version: got %v", err)
		}
		r := must(o.pushItems(step.items, true))(t)
		if got := o.resolve("", 31, ""); got != step.want || r.Bundles[0].Status != step.state {
			t.Errorf("got %s, %s; want %s, %s", got, r.Bundles[0].Status, step.want, step.state)
		}
	}
	if a, b := o.resolve("2.0.0", 31, ""), o.resolve("2.0.0+1", 29, ""); a != "2.0.0" || b != "2.0.0+1.k8s-1-28-0" {
		t.Errorf("pins followed a repack to %s and %s", a, b)
	}

	interrupted := variantsOf(t, "3.0.0", "a")[:1]
	interrupted[0].Channels = nil
	must(o.pushItems(interrupted, false))(t)
	must(o.pushItems(variantsOf(t, "3.0.0", "a"), true))(t)
	o.offers("stable", "app", 31, "3.0.0+0.k8s-1-30-0")
	_ = refuses(o.tryPush("stable", "app@3.0.0"))(t, "other variants")
}

func TestAnEntryThatCannotWorkAsAPlainManifestIsCritical(t *testing.T) {
	hook := bundle.PlannedHook{Object: manifest.Ref{Kind: "Job", Name: "setup", Hook: "pre-install"}, LeftOut: true}
	required := hook
	required.Required = true
	for _, c := range []struct {
		plan     bundle.Plan
		critical []string
	}{
		{bundle.Plan{Hooks: []bundle.PlannedHook{hook}}, nil},
		{bundle.Plan{Hooks: []bundle.PlannedHook{required}}, []string{"needsInstaller"}},
		{bundle.Plan{Parameters: []bundle.Parameter{{Name: "zone"}}}, []string{"requiredParameters"}},
	} {
		o := newOrigin(t)
		objects := must(storetest.Bundle(t, "app", "1.0.0", "").Objects())(t)
		b := must(bundle.New(bundle.Metadata{Name: "app", Version: "1.0.0", Plan: &c.plan}, objects, bundle.Options{}))(t)
		must(o.pushItems([]publish.Item{{Bundle: b, Channels: []string{"stable"}}}, false))(t)
		ch := o.channel("stable")
		if e := ch.Entry("app", "1.0.0"); !slices.Equal(e.Critical, c.critical) || e.Static() != (c.critical == nil) {
			t.Errorf("got %+v, want the critical fields %v", e, c.critical)
		}
		r := must(channel.Resolve(ch, channel.Query{Addons: []bundle.Requirement{{Name: "app"}}, Kubernetes: kube.Minor(31)}))(t)
		if len(r.HooksLeftOut["app"]) != len(c.plan.Hooks) {
			t.Errorf("the resolution names the hooks %v", r.HooksLeftOut)
		}
	}
}

func TestAMinorThatVariantsDivideGetsThatOfItsFirstPatch(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", "app@1.0.0")
	var items []publish.Item
	for offered, from := range map[string]kube.Version{"<1.30.2": {}, ">=1.30.2": {Major: 1, Minor: 30, Patch: 2}} {
		meta := bundle.Metadata{Name: "app", Version: bundle.VariantVersion("2.0.0", from), Variant: offered}
		objects := must(storetest.Bundle(t, "app", "2.0.0", offered).Objects())(t)
		items = append(items, publish.Item{Bundle: must(bundle.New(meta, objects, bundle.Options{}))(t), Channels: []string{"stable"}})
	}
	must(o.pushItems(items, false))(t)
	for cluster, want := range map[string]string{"1.30": "0-0-0", "1.30.1": "0-0-0", "1.30.2": "1-30-2", "1.31": "1-30-2"} {
		q := channel.Query{Addons: []bundle.Requirement{{Name: "app"}}, Kubernetes: must(kube.ParseVersion(cluster))(t)}
		r := must(channel.Resolve(o.channel("stable"), q))(t)
		if r.Addons[0].Version != "2.0.0+0.k8s-"+want || (len(r.Warnings) > 0) != (cluster == "1.30") {
			t.Errorf("%s gets %v, with the warnings %q", cluster, r.Addons, r.Warnings)
		}
	}
}
