package server

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/yaml"

	"bundlectl.dev/internal/catalog/publish"
	"bundlectl.dev/pkg/bundle"
	"bundlectl.dev/pkg/kube"
	"bundlectl.dev/pkg/manifest"
)

func bundleOf(t testing.TB, meta bundle.Metadata, text string) *bundle.Bundle {
	t.Helper()
	return must(bundle.New(meta, must(manifest.Parse("test.yaml", []byte(text)))(t), bundle.Options{}))(t)
}

// withParameter makes an add-on whose ConfigMap holds the parameter's value.
func withParameter(t testing.TB, name string, p bundle.Parameter, requires ...bundle.Requirement) *bundle.Bundle {
	stands := "${" + p.Name + "}"
	if p.Default != nil {
		stands = *p.Default
	}
	text := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}", name, stands)
	o := must(manifest.Parse("test.yaml", []byte(text)))(t)[0]
	plan := &bundle.Plan{
		Parameters: []bundle.Parameter{p},
		Edits:      manifest.DiffObject(o, o.With("/data/value", bundle.TextPlaceholder(p.Name))),
	}
	return bundleOf(t, bundle.Metadata{Name: name, Version: "1.0.0", Plan: plan, Requires: requires}, text)
}

func valuesIn(r reply) (values []string) {
	r.t.Helper()
	for _, o := range must(manifest.Parse(r.request, r.want(200).Body.Bytes()))(r.t) {
		values = append(values, fmt.Sprint(o.Get("data", "value")))
	}
	return values
}

// kopsManifests fetches what an Addons file lists, as kops does, and checks its hashes.
func (s *testServer) kopsManifests(address string) (manifests []reply) {
	s.t.Helper()
	var file struct {
		Spec struct {
			Addons []struct{ Manifest, ManifestHash string }
		}
	}
	must(0, yaml.Unmarshal(s.do(address).want(200).Body.Bytes(), &file))(s.t)
	for _, a := range file.Spec.Addons {
		r := s.do(must(must(url.Parse(address))(s.t).Parse(a.Manifest))(s.t).String()).want(200)
		if got := digest.FromBytes(r.Body.Bytes()).Encoded(); got != a.ManifestHash {
			s.t.Errorf("%s has the hash %s, and is listed with %s", a.Manifest, got, a.ManifestHash)
		}
		manifests = append(manifests, r)
	}
	return manifests
}

func TestParametersComeFromTheQuery(t *testing.T) {
	o := newOrigin(t)
	lib := withParameter(t, "lib", bundle.Parameter{Name: "zone", Default: new("local"), Pattern: "^[a-z]+$"})
	o.push("stable", lib, withParameter(t, "app", bundle.Parameter{Name: "cluster"}, bundle.Requirement{Name: "lib"}))
	s := newTestServer(t, o.dir, func(cfg *Config) { cfg.CacheSize = 1 << 20 })
	const all, text = "/channels/stable/1.31/app/all.yaml", "a: \"b\"\n---\n# é&+"
	set := "?set.cluster=" + url.QueryEscape(text)

	s.do("/channels/stable/1.31/lib.yaml").is(lib.YAML)
	for path, want := range map[string]string{
		appYAML + set:              text,
		all + set:                  "local|" + text,
		all + set + "&set.zone=eu": "eu|" + text,
		"/packages/app/1.0.0/manifest.yaml?set.cluster=x": "x",
	} {
		if got := strings.Join(valuesIn(s.do(path)), "|"); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	if m := s.kopsManifests("/kops/stable/1.31/app.yaml" + set + "&set.zone=eu"); valuesIn(m[0])[0] != "eu" || valuesIn(m[1])[0] != text {
		t.Errorf("kops gets %s and %s", m[0].Body, m[1].Body)
	}
	etag := s.do(all + "?set.zone=eu&set.cluster=a").Header().Get("ETag")
	s.do(all+"?set.cluster=a&set.zone=eu&cluster=x", "If-None-Match: "+etag).want(304)
	s.do(all+"?set.cluster=b&set.zone=eu", "If-None-Match: "+etag).want(200)

	for _, path := range []string{
		appYAML, appYAML + "?set.cluster=", all, "/kops/stable/1.31/app.yaml", "/packages/app/1.0.0/manifest.yaml",
		"/operator/1.31/packages/app/1.0.0/manifest.yaml",
	} {
		s.do(path).want(400, typeMissingParameter, `\"cluster\"`, "?set.NAME=VALUE")
	}
	s.do(appYAML+set+"&set.zone=eu").want(400, typeInvalidParameter, "the parameters are cluster")
	s.do(all+set+"&set.zone=EU").want(400, typeInvalidParameter, "pattern")
	s.do(all+set+"&set.cluster=b").want(400, "more than once")
	s.do(appYAML + "?set.cluster=" + strings.Repeat("x", maxURLBytes)).want(414)
	s.do("/channels/stable/1.31/app.json").want(200)
	s.do("/v2/app/manifests/stable-1.31").want(404, "parameter cluster is required")
	s.do("/v2/app/manifests/1.0.0").want(200)
	s.do("/v2/lib/manifests/stable-1.31").want(200)

	for i := range 500 {
		s.do(fmt.Sprintf("%s?set.cluster=x%01500d", appYAML, i)).want(200)
	}
	if used := s.metric("cache_bytes"); used > 1<<20 {
		t.Errorf("the cache holds %v bytes", used)
	}
}

func TestABundleThatNeedsAnInstallerIsRefused(t *testing.T) {
	o := newOrigin(t)
	plan := &bundle.Plan{Secrets: []bundle.Secret{{Name: "admin", Random: []bundle.Random{{Key: "password"}}}}}
	login := bundleOf(t, bundle.Metadata{Name: "login", Version: "1.0.0", Plan: plan}, "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}")
	o.push("stable", login, addon(t, "app@1.0.0", "", "login"))
	s := newTestServer(t, o.dir)
	for _, path := range []string{
		"/channels/stable/1.31/login.yaml", "/channels/stable/1.31/app/all.yaml", "/kops/stable/1.31/app.yaml",
		"/packages/login/1.0.0/manifest.yaml", "/operator/1.31/packages/login/1.0.0/manifest.yaml",
	} {
		s.do(path).want(409, typeNeedsInstaller, `Secret \"admin\" is generated`, "bundlectl apply")
	}
	if tags := s.tags("/v2/login/tags/list"); len(tags) != 1 {
		t.Errorf("got the tags %v", tags)
	}
	s.do("/v2/login/manifests/stable-1.31").want(404, "bundlectl apply")
	s.wantAll(200, append(blobRoutes("login", login.Manifest, login.Layer), appYAML, "/channels/stable/1.31/login.json"))
}

func TestAVersionWithVariantsIsNamedAlone(t *testing.T) {
	o := newOrigin(t)
	variant := func(from int, versions string) *bundle.Bundle {
		meta := bundle.Metadata{Name: "app", Version: bundle.VariantVersion("1.0.0", kube.Minor(from)), Variant: versions}
		return bundleOf(t, meta, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: from-%d, namespace: a}}", from))
	}
	old, recent := variant(16, "<1.30"), variant(30, ">=1.30")
	o.push("stable", old, recent)
	s := newTestServer(t, o.dir)
	for minor, b := range map[string]*bundle.Bundle{"1.29": old, "1.30": recent} {
		s.do("/channels/stable/" + minor + "/app.yaml?version=1.0.0").is(b.YAML)
		s.do("/operator/" + minor + "/packages/app/1.0.0/manifest.yaml").is(b.YAML)
		s.do("/v2/app/manifests/stable-" + minor).is(b.Manifest.Data)
		s.kopsManifests("/kops/stable/" + minor + "/app.yaml")[0].is(b.YAML)
	}
	s.do("/packages/app/1.0.0/manifest.yaml").want(404, "differs by Kubernetes version", recent.Config.Version)
}

func TestAPageListsTheInstallPlanAndTheSources(t *testing.T) {
	const config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}"
	objects := must(manifest.Parse("test.yaml", []byte(config+`
---
{apiVersion: batch/v1, kind: Job, metadata: {name: seed, annotations: {helm.sh/hook: post-install}}}`)))(t)
	plan := &bundle.Plan{
		Edits: manifest.Diff(objects[:1], objects, nil),
		Hooks: []bundle.PlannedHook{{Object: objects[1].Ref(), LeftOut: true}},
		Changes: []bundle.Change{{
			When:  []bundle.Condition{{AnyAPI: []string{"watch.example/v1"}}},
			Edits: manifest.DiffObject(objects[0], objects[0].With("/metadata/labels/watched", "yes")),
		}},
	}
	made := &bundle.Provenance{Sources: []bundle.Source{{Chart: "app", Version: "2.0.0"}}, Inputs: digest.FromString(""), Bundles: 1}
	o := newOrigin(t)
	o.push("stable", bundleOf(t, bundle.Metadata{Name: "app", Version: "1.0.0"}, config),
		bundleOf(t, bundle.Metadata{Name: "app", Version: "2.0.0", Plan: plan, Provenance: made}, config))
	s := newTestServer(t, o.dir)
	s.do("/ui/stable/addons/app").want(200, "post-install", "left out of the plain manifest",
		"if watch.example/v1 is served: changes ConfigMap", "local chart app 2.0.0")
	s.do("/ui/stable/addons/app/diff").want(200, "In each cluster", "post-install hook", "if watch.example/v1 is served")
	s.do("/channels/stable/1.31/app.json").want(200, "hooksLeftOut", "seed")
}

func TestPurgedContentLeavesTheCache(t *testing.T) {
	o := newOrigin(t)
	leaky := addon(t, "app@2.0.0", "")
	o.push("stable", addon(t, "app@1.0.0", ""), leaky)
	s := newTestServer(t, o.dir)
	s.warmUp()
	s.wantAll(200, bundleRoutes(leaky))
	must(o.writer().Purge(t.Context(), publish.Ref{Addon: "app", Version: "2.0.0"}, publish.PurgeOptions{}))(t)
	s.refresh(t.Context())
	s.wantAll(404, bundleRoutes(leaky))
}

func TestKopsGetsTheNamespacesThatItsApplierWants(t *testing.T) {
	o := newOrigin(t)
	o.push("stable", bundleOf(t, bundle.Metadata{Name: "crds", Version: "1.0.0"}, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.x.example}
spec:
  group: x.example
  scope: Cluster
  names: {kind: Pool, plural: pools}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`), bundleOf(t, bundle.Metadata{Name: "app", Version: "1.0.0"}, `
{apiVersion: x.example/v1, kind: Pool, metadata: {name: p, namespace: stray}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r, namespace: stray}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}
`))
	s := newTestServer(t, o.dir)
	if got := s.kopsManifests("/kops/stable/1.31/app.yaml")[0].Body.String(); strings.Count(got, "namespace:") != 1 ||
		!strings.Contains(got, "name: c\n  namespace: default") {
		t.Errorf("got %s", got)
	}
}
