package mirror_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/internal/catalog/receipt"
	"bundlectl.dev/internal/catalog/routes"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/pkg/client"
)

func TestViewsFollowTheChannel(t *testing.T) {
	w := newWorld(t)
	opts := mirror.Options{Views: someViews}
	w.push("origin", stable, "app@1.0.0", "app@2.0.0; kube 1.31; requires lib", "lib@1.0.0")
	w.mirror("origin", "site", opts)
	first, err := os.Stat(w.path("site/channels/stable/1.31/app.yaml"))
	w.ok(err)
	if second, err := os.Stat(w.path("site/packages/app/2.0.0/manifest.yaml")); err != nil || !os.SameFile(first, second) {
		t.Errorf("repeated bytes are not one file (%v)", err)
	}

	w.edit("origin", "app@1.0.0", channel.Edit{Op: channel.OpRemove})
	report := w.mirror("origin", "site", opts)
	files := w.files("site")
	if _, there := files["channels/stable/1.30/app.yaml"]; there || report.Views.Removed != 6 {
		t.Errorf("a view that no longer resolves is still there; %+v", report.Views)
	}
	if !strings.Contains(files["packages/app/1.0.0/manifest.yaml"], "app 1.0.0") || !strings.Contains(files["channels/stable/1.31/app/all.yaml"], "lib 1.0.0") {
		t.Error("a version's own URL, or a dependency, is gone")
	}

	testenv.WriteFile(t, w.path("site/channels/README.md"), "theirs")
	w.mirror("origin", "site", mirror.Options{})
	for path := range w.files("site") {
		if strings.HasSuffix(path, ".yaml") {
			t.Errorf("%s outlived its views", path)
		}
	}
	w.equal("another's file", w.files("site")["channels/README.md"], "theirs")
}

func TestAPartNeverAnswersWithAnOlderVersion(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0", "old@1.0.0; kube <1.22")
	w.mirror("origin", "site", mirror.Options{Views: someViews, Addons: []string{"app"}})
	w.push("origin", stable, "app@2.0.0; kube 1.31")
	opts := mirror.Options{Views: someViews, Kubernetes: "1.30", DryRun: true}
	want := "[{stable app [1.31]} {stable old [1.16 1.17 1.18 1.19 1.20 1.21]}]"
	before := w.files("site")
	w.equal("a dry run's gaps", w.mirror("origin", "site", opts).Gaps, want)
	w.equal("a dry run changed nothing", maps.Equal(before, w.files("site")), true)
	opts.DryRun = false
	w.equal("the gaps", w.mirror("origin", "site", opts).Gaps, want)
	if _, there := w.files("site")["channels/stable/1.31/app.yaml"]; there {
		t.Error("1.31 is still given the older version")
	}
	c := client.FromSource(w.open("site", catalog.Read), client.Options{})
	ch, err := c.Channel(t.Context(), "stable")
	w.ok(err)
	if _, err := c.Bundle(t.Context(), ch.Entry("app", "2.0.0").Pick("app")); !errors.Is(err, client.ErrNotMirrored) {
		t.Errorf("got %v", err)
	}

	// A mirror of that part follows when the part grows under the same head.
	w.equal("warnings", len(w.mirror("site", "next", mirror.Options{}).Warnings), 1)
	w.equal("nothing to do", w.mirror("site", "next", mirror.Options{}).UpToDate, true)
	w.mirror("origin", "site", mirror.Options{})
	w.equal("copied", w.mirror("site", "next", mirror.Options{}).Bundles, mirror.Tally{Copied: 2, Skipped: 1})
}

func TestDryRunSizesAreTheRealOnes(t *testing.T) {
	w := newWorld(t)
	w.push("origin", []string{"alpha", "stable"}, "app@1.0.0", "lib@1.0.0")
	dry := w.mirror("origin", "site", mirror.Options{DryRun: true})
	w.equal("files after a dry run", len(w.files("site")), 0)
	progress := &mirror.Progress{}
	done := w.mirror("origin", "site", mirror.Options{Progress: progress})
	stored := 0
	for path, content := range w.files("site") {
		if strings.HasPrefix(path, "blobs/") && !strings.Contains(content, "payloadType") { // heads are not counted
			stored += len(content)
		}
	}
	w.equal("bytes", []int64{dry.Bytes, done.Bytes, progress.Bytes.Load(), progress.TotalBytes.Load()}, []int{stored, stored, stored, stored})
}

func TestRefusalsChangeNothing(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	w.mirror("origin", "older", mirror.Options{})
	w.mirror("origin", "fork", mirror.Options{Writable: true})
	w.push("fork", stable, "app@1.5.0")
	w.push("origin", stable, "app@2.0.0")
	w.push("stranger", stable, "app@1.0.0")
	for from, phrase := range map[string]string{"older": "at the older 1", "stranger": "comes from origin", "fork": "has forked"} {
		w.mirror("origin", "site", mirror.Options{Views: someViews, Force: true})
		before := w.files("site")
		_, err := w.try(from, "site", mirror.Options{})
		w.refused(err, mirror.ErrConflict, phrase)
		w.equal("unchanged after "+from, maps.Equal(before, w.files("site")), true)
		w.mirror(from, "site", mirror.Options{Views: someViews, Force: true})
		w.equal("the forced head", w.files("site")["channels/stable/head.json"], w.files(from)["channels/stable/head.json"])
	}

	before := w.files("origin")
	_, err := w.try("site", "origin", mirror.Options{})
	w.fails(err, "is an origin")
	w.equal("the origin is unchanged", maps.Equal(before, w.files("origin")), true)
	w.fails(w.pushTo(t.Context(), w.open("site", catalog.Publish), stable, "app@3.0.0"), "is a mirror")
	w.mirror("origin", "stranger", mirror.Options{Force: true, Prune: true})

	testenv.WriteFile(t, w.path("web/index.html"), "theirs")
	for phrase, opts := range map[string]mirror.Options{
		"index.html": {Views: someViews}, "add-on ap not found": {Addons: []string{"ap"}},
		"channel beta not found": {Channels: []string{"beta"}}, "nothing fits": {Kubernetes: "1.20"},
	} {
		_, err = w.try("origin", "web", opts)
		w.fails(err, phrase)
	}
	_, err = w.try("nowhere", "new", mirror.Options{})
	w.fails(err, "there is no catalog at")
	w.equal("files", fmt.Sprintln(w.files("web")["index.html"], w.files("web")["catalog.json"], len(w.files("new"))), "theirs  0\n")
}

func TestADamagedSourceIsNamedAndMovesNoHead(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	w.mirror("origin", "site", mirror.Options{})
	head := w.files("site")["channels/stable/head.json"]
	w.push("origin", stable, "app@2.0.0")
	layer := w.path("origin", layout.BlobPath(w.bundle("app@2.0.0").Layer.Digest))
	for _, spoil := range []func() error{func() error { return os.Truncate(layer, 10) }, func() error { return os.Remove(layer) }} {
		w.ok(spoil())
		_, err := w.try("origin", "site", mirror.Options{})
		w.fails(err, "app@2.0.0 is damaged in")
		w.equal("an integrity failure", errors.Is(err, bundle.ErrIntegrity), true)
		w.equal("the head", w.files("site")["channels/stable/head.json"], head)
	}
}

func TestTwoRunsTakeTurnsAndTheNewerHeadStands(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	w.mirror("origin", "older", mirror.Options{})
	w.push("origin", stable, "app@2.0.0")
	lease, err := receipt.TakeLease(t.Context(), w.open("site", catalog.Mirror), receipt.LeaseOptions{})
	w.ok(err)
	_, err = w.try("older", "site", mirror.Options{Waiting: func() {
		w.equal("written without the lease", w.files("site")["catalog.json"], "")
		lease.Release()
		w.mirror("origin", "site", mirror.Options{})
	}})
	w.fails(err, "at the older 1")
	w.equal("the sequence", w.receipt("site").Heads[0].Sequence, 2)
}

func TestChannelsAddUpUntilPruned(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0", "app@1.1.0")
	w.push("origin", []string{"alpha"}, "app@2.0.0", "lib@1.0.0")
	registry := testenv.StartRegistry(t)
	for _, site := range []string{"site", "site.tar", "oci://" + registry.Host + "/site"} {
		w.mirror("origin", site, mirror.Options{Views: someViews, Channels: []string{"alpha"}})
		w.mirror("origin", site, mirror.Options{Views: someViews, Channels: stable})
		w.equal(site, w.verify(site).Channels, "[{alpha 1} {stable 1}]")
		opts := mirror.Options{Views: someViews, Channels: stable, Keep: 1, Prune: true}
		w.equal(site, w.mirror("origin", site, opts).Removed, "[channel alpha app@1.0.0 app@2.0.0 lib@1.0.0]")
		addons, err := w.open(site, catalog.Read).Addons(t.Context())
		w.ok(err)
		checked := w.verify(site)
		w.equal(site, fmt.Sprint(addons, checked.Channels, checked.Checked.Bundles, checked.Checked.Blobs), "[app] [{stable 1}] 1 6")
		w.equal(site+" again", w.mirror("origin", site, opts).UpToDate, true)
	}
}

func TestMovingHouse(t *testing.T) {
	w := newWorld(t)
	registry := testenv.StartRegistry(t)
	w.push("origin", stable, "app@1.0.0")
	w.push("origin", stable, "app@2.0.0")
	w.push("origin", nil, "draft@1.0.0")
	from := "origin"
	for _, to := range []string{"oci://" + registry.Host + "/moved", "moved"} {
		w.mirror(from, to, mirror.Options{Writable: true, Views: someViews})
		w.equal("again", w.mirror(from, to, mirror.Options{Writable: true}).UpToDate, true)
		writer, err := publish.Open(t.Context(), w.open(to, catalog.Publish), publish.Options{})
		w.ok(err)
		_, err = writer.Rollback(t.Context(), "stable", 1)
		w.ok(err)
		_, err = writer.Add(t.Context(), "alpha", []publish.Ref{{Addon: "draft", Version: "1.0.0"}}, publish.AddOptions{})
		w.ok(errors.Join(err, w.verify(to).Err()))
		_, err = w.try(from, to, mirror.Options{Writable: true, Repair: true})
		w.fails(err, "is an origin")
		from = to
	}

	// A lost origin comes back from a whole mirror, without its past.
	w.mirror("origin", "whole.tar", mirror.Options{})
	w.equal("warnings", len(w.mirror("whole.tar", "restored", mirror.Options{Writable: true}).Warnings), 1)
	w.push("restored", stable, "app@3.0.0")
	w.ok(w.verify("restored").Err())
	w.mirror("origin", "part", mirror.Options{Keep: 1})
	_, err := w.try("part", "broken", mirror.Options{Writable: true})
	w.fails(err, "an origin must be whole", "app@1.0.0")
}

func TestMovingHouseAgainSeesAVersionInNoChannel(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	w.mirror("origin", "moved", mirror.Options{Writable: true})
	w.push("origin", nil, "late@1.0.0")
	_, err := w.try("origin", "moved", mirror.Options{Writable: true})
	w.refused(err, mirror.ErrIsOrigin, "is an origin")
	w.equal("forced", w.mirror("origin", "moved", mirror.Options{Writable: true, Force: true}).UpToDate, false)
	w.equal("held", fmt.Sprint(w.holds("moved")), "[app@1.0.0 late@1.0.0]")
	w.equal("again", w.mirror("origin", "moved", mirror.Options{Writable: true}).UpToDate, true)
	w.push("moved", stable, "late@1.0.0")
	w.ok(w.verify("moved").Err())
}

// Each file in turn is spoiled or lost. Verify must say so, and a repair mend it.
func TestVerifyFindsAndRepairMendsAnyOneFile(t *testing.T) {
	w := newWorld(t)
	opts := mirror.Options{Views: []routes.Family{routes.FamilyKops}}
	w.push("origin", stable, "app@1.0.0; kube 1.31")
	w.mirror("origin", "site", opts)
	whole := w.files("site")
	opts.Repair = true
	for path, content := range whole {
		if strings.HasPrefix(path, ".") {
			continue
		}
		for how, spoiled := range map[string]string{"lost": "", "spoiled": "!" + content[min(1, len(content)):]} {
			w.ok(os.Remove(w.path("site", path)))
			if how == "spoiled" {
				testenv.WriteFile(t, w.path("site", path), spoiled)
			}
			err := w.verify("site").Err()
			if name := strings.TrimPrefix(path, "blobs/sha256/"); strings.HasSuffix(path, "bundle.json") || strings.HasSuffix(path, "head.json") {
				w.fails(err, strings.Split(path, "/")[1])
			} else {
				w.fails(err, name)
			}
			if _, err := w.try("origin", "site", opts); err != nil || w.files("site")[path] != content {
				t.Fatalf("%s was %s, and is not mended: %v", path, how, err)
			}
		}
	}
	w.ok(w.verify("site").Err())
}

func TestRepairLooksBeyondItsSelection(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0", "lib@1.0.0", "gone@1.0.0")
	w.mirror("origin", "site", mirror.Options{Views: someViews})
	w.mirror("origin", "part", mirror.Options{Addons: []string{"app", "lib"}})
	for _, line := range []string{"lib@1.0.0", "gone@1.0.0", "stray@1.0.0"} {
		testenv.WriteFile(t, w.path("site", layout.BlobPath(w.bundle(line).Layer.Digest)), "rot")
	}
	testenv.WriteFile(t, w.path("site/channels/stable/1.20/app.yaml"), "planted")
	w.equal("problems", len(w.verify("site").Problems), 4)
	report := w.mirror("part", "site", mirror.Options{Views: someViews, Addons: []string{"app"}, Repair: true})
	w.equal("held", fmt.Sprint(w.holds("site"), report.Removed), "[app@1.0.0 lib@1.0.0] [gone@1.0.0]")
}

func TestPathsInTheSourceCannotLeaveTheDestination(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	w.mirror("origin", "source", mirror.Options{})
	whole := w.files("source")
	for file, swap := range map[string][2]string{"catalog.json": {`"stable"`, `"../../outside"`}, "mirror.json": {`"repository":"app"`, `"repository":"../../outside"`}} {
		testenv.WriteFile(t, w.path("source", file), strings.Replace(whole[file], swap[0], swap[1], 1))
		_, err := w.try("source", "deep/site", mirror.Options{})
		w.fails(err, file, "../../outside")
		testenv.WriteFile(t, w.path("source", file), whole[file])
	}
	w.equal("files", len(w.files("deep"))+len(w.files("outside")), 0)
}
