package mirror_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/layout"
	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/catalog/mirror"
	"bundlectl.dev/internal/catalog/routes"
)

// services are a registry and an S3 store, each behind a proxy.
type services struct {
	registry, s3 *testenv.Proxy
	bucket       string
	places       int
}

func startServices(t testing.TB) *services {
	minio := testenv.StartMinIO(t)
	s := &services{registry: testenv.StartProxy(t, testenv.StartRegistry(t).Host), s3: testenv.StartProxy(t, minio.URL)}
	address, _ := minio.Bucket(t)
	s.bucket = strings.Replace(address, minio.URL, s.s3.URL, 1)
	return s
}

// place returns the address of an empty catalog of a kind, and its proxy.
func (s *services) place(kind string) (string, *testenv.Proxy) {
	s.places++
	if kind == "registry" {
		return fmt.Sprintf("oci://%s/place%d", s.registry.Host, s.places), s.registry
	}
	return strings.Replace(s.bucket, "?", fmt.Sprintf("/place%d?", s.places), 1), s.s3
}

func TestOnlyWhatChangedMoves(t *testing.T) {
	all, s := newWorld(t), startServices(t)
	for _, kinds := range [][2]string{{"registry", "s3"}, {"s3", "registry"}} {
		t.Run(kinds[0]+" to "+kinds[1], func(t *testing.T) {
			w := all.in(t)
			from, source := s.place(kinds[0])
			to, destination := s.place(kinds[1])
			// run returns the requests of one run alone.
			run := func(from, to string, opts mirror.Options) (report *mirror.Report, read, written []string) {
				source.Requests()
				destination.Requests()
				report, err := w.try(from, to, opts)
				w.ok(err)
				return report, source.Requests(), destination.Requests()
			}
			w.push(from, []string{"alpha", "stable"}, "app@1.0.0", "lib@1.0.0; kube 1.30")
			opts := mirror.Options{Views: []routes.Family{routes.FamilyChannels}}
			_, _, written := run(from, to, opts)
			shared := w.bundle("app@1.0.0").Layer.Digest.Encoded()
			w.equal("writes of a blob that two channels share", len(matching(written, "PUT ", shared)), 1)

			for channels := 2; channels > 0; channels-- {
				report, read, written := run(from, to, opts)
				if !report.UpToDate || len(read) > 3*channels || len(written) > 3*channels || len(writes(append(read, written...))) > 0 {
					t.Errorf("nothing to do in %d channels: %+v\nfrom: %q\nto: %q", channels, report, read, written)
				}
				w.equal("skipped", report.Bundles, mirror.Tally{Skipped: 2})
				opts.Channels = stable
				run(from, to, opts)
			}

			w.push(from, stable, "app@2.0.0; kube 1.31")
			report, read, written := run(from, to, opts)
			w.equal("moved", fmt.Sprint(report.Bundles, report.Blobs.Copied), "{1 2 0} 5") // the bundle's three, a list and the index
			for _, line := range []string{"app@1.0.0", "lib@1.0.0; kube 1.30"} {
				b := w.bundle(line)
				for _, d := range []string{b.Manifest.Digest.Encoded(), b.ConfigBlob.Digest.Encoded(), b.Layer.Digest.Encoded()} {
					w.equal("requests for "+line, append(matching(read, d), matching(writes(written), d)...), "[]")
				}
			}
			if kinds[1] == "s3" { // the listings hold the sequence, so they all change
				var views []string
				for _, request := range matching(writes(written), ".yaml") {
					_, path, _ := strings.Cut(request[:strings.Index(request, "?")], fmt.Sprint("place", s.places, "/"))
					views = append(views, path)
				}
				slices.Sort(views)
				w.equal("views", views, "[channels/stable/1.31/app.yaml channels/stable/1.31/app/all.yaml channels/stable/1.31/app/crds.yaml packages/app/2.0.0/manifest.yaml]")
				w.equal("server-side copies", len(matching(written, "CopyObject")), 2)
				last := matching(writes(written), ".json")
				w.fails(fmt.Errorf("%s", last[len(last)-2:]), "head.json", layout.ReceiptPath)
			}
			w.ok(w.verify(to).Err())

			// From a mirror, the source's receipt is one more request.
			onward, _ := s.place(kinds[0])
			run(to, onward, opts)
			report, written, read = run(to, onward, opts)
			if !report.UpToDate || len(read) > 3 || len(written) > 3 {
				t.Errorf("nothing to do from a mirror: %+v\nfrom: %q\nto: %q", report, read, written)
			}
		})
	}
}

func TestAChangedFlagIsNeverNothingToDo(t *testing.T) {
	w := newWorld(t)
	w.push("origin", stable, "app@1.0.0")
	var opts mirror.Options
	for i, change := range []func(){
		func() {},
		func() { opts.Addons = []string{"app"} },
		func() { opts.Channels = stable },
		func() { opts.Kubernetes = "1.31" },
		func() { opts.Keep = 1 },
		func() { opts.Views = []routes.Family{routes.FamilyKops} },
		func() { opts.View.ImageRegistry = "inside.test" },
		func() { opts.Images = mirror.AllImages },
		func() { opts.Platforms = []string{"linux/amd64"} },
		func() { opts.ImageSources = []string{"a.test=b.test"} },
		func() { opts.Prune = true },
		func() { opts = mirror.Options{Writable: true} },
	} {
		change()
		w.equal(fmt.Sprint("change ", i), fmt.Sprint(w.mirror("origin", "site", opts).UpToDate, w.mirror("origin", "site", opts).UpToDate), "false true")
	}
}
