package apply

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// reader is a Deployment whose pods get the ConfigMap "settings", with these fields in the container and the template.
func reader(name, containerFields, annotations string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: $}, spec: {
		selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}, annotations: {%[3]s}}, spec: {
			volumes: [{name: files, configMap: {name: settings}}],
			containers: [{name: main, image: registry.invalid/web, %[2]s}]}}}}`, name, containerFields, annotations)
}

func settings(data string) string { return strings.Replace(configMap("settings"), "a: b", data, 1) }

const allOfSettings = "envFrom: [{configMapRef: {name: settings}}]"

// restarts returns the workloads whose pod templates a step changes.
func (f *fixture) restarts(workloads []string, step func()) string {
	f.Helper()
	templates := func() map[string]string {
		all := map[string]string{}
		for _, document := range workloads {
			all[f.live(document).GetName()] = fmt.Sprint(f.field(document, "spec", "template"))
		}
		return all
	}
	before := templates()
	step()
	after := templates()
	maps.DeleteFunc(after, func(name, template string) bool { return before[name] == template })
	return strings.Join(slices.Sorted(maps.Keys(after)), " ")
}

func testRestarts(f *fixture) {
	workloads := []string{
		reader("all", allOfSettings, ""),
		reader("key", "env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: a}}}]", ""),
		reader("secret", "envFrom: [{secretRef: {name: login}}]", ""),
		reader("subpath", "volumeMounts: [{name: files, mountPath: /b, subPath: b}]", ""),
		reader("volume", "volumeMounts: [{name: files, mountPath: /etc/app}]", ""),
		reader("checksum", "", "checksum/config: constant"),
	}
	version := func(data, password string) []string {
		return append([]string{namespace, settings(data), secretWith("login", "stringData: {p: "+password+"}")}, workloads...)
	}
	f.apply(Options{}, f.addon("$", "1.0.0", version("a: x, b: x, c: x", "x")...))
	for _, c := range []struct{ data, password, want string }{
		{"a: x, b: x, c: x", "x", ""},
		{"a: z, b: x, c: x", "x", "all checksum key"},
		{"a: z, b: z, c: x", "x", "all checksum subpath"},
		{"a: z, b: z", "x", "all checksum"},
		{"a: z, b: z", "z", "secret"},
	} {
		next := f.addon("$", "2.0.0", version(c.data, c.password)...)
		var announced []string
		for _, change := range f.apply(Options{DryRun: true}, next).Addons[0].Changes {
			if change.Reason == restartReason {
				announced = append(announced, change.Name)
			}
		}
		slices.Sort(announced)
		got := f.restarts(workloads, func() { f.apply(Options{}, next) })
		if got != c.want || strings.Join(announced, " ") != c.want {
			f.Errorf("%v: restarted %q, and the dry run said %q", c, got, announced)
		}
		f.did(f.apply(Options{}, next))
	}

	f.patch(settings(""), "controller", `{"data": {"a": "theirs"}}`)
	f.did(f.apply(Options{}, f.addon("$", "2.0.0", version("a: z, b: z", "z")...)), "configured ConfigMap settings")
	f.patch(settings(""), "kubectl-edit", `{"data": {"b": "early"}}`)
	got := f.restarts(workloads, func() { f.apply(Options{}, f.addon("$", "3.0.0", version("a: z, b: early", "z")...)) })
	if got != "all checksum subpath" {
		f.Errorf("an upgrade to a value that was set by hand restarted %q", got)
	}
}

func testAdoptionRestartsNothing(f *fixture) {
	workloads := func(checksum string) []string {
		return []string{reader("all", allOfSettings, ""), reader("checksum", "", "checksum/config: "+checksum)}
	}
	f.create("helm", append([]string{namespace, settings("a: x")}, workloads("helms")...)...)
	for _, c := range []struct{ version, checksum, want string }{
		{"1.0.0", "ours", ""}, {"1.0.0", "ours", ""}, {"2.0.0", "ours", ""}, {"3.0.0", "next", "checksum"},
	} {
		next := f.addon("$", c.version, append(workloads(c.checksum), settings("a: x"))...)
		if got := f.restarts(workloads(""), func() { f.apply(Options{Adopt: true}, next) }); got != c.want {
			f.Errorf("%v: restarted %q", c, got)
		}
	}
}

func testRestartOutlastsAKill(f *fixture) {
	workloads := []string{reader("all", allOfSettings, "")}
	f.apply(Options{}, f.addon("$", "1.0.0", namespace, settings("a: x"), workloads[0]))
	v2 := f.addon("$", "2.0.0", namespace, settings("a: z"), workloads[0])
	_, err := f.intercept(func(r *http.Request, write bool, next http.RoundTripper) (*http.Response, error) {
		if write && strings.Contains(r.URL.Path, "/deployments/") {
			return nil, errors.New("killed")
		}
		return next.RoundTrip(r)
	}).try(Options{}, v2)
	f.says(err, "killed")
	f.shows(settings(""), "/data/a", "z")
	if got := f.restarts(workloads, func() { f.apply(Options{}, v2) }); got != "all" {
		f.Errorf("restarted %q", got)
	}
}
