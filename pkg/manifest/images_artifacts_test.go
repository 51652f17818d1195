package manifest_test

import (
	"testing"

	"bundlectl.dev/pkg/manifest"
)

func TestADeclaredArtifactMovesBehindOCI(t *testing.T) {
	const moved = "oci://mirror.example/ghcr.example/org/"
	for text, want := range map[string]string{
		"oci://ghcr.example/org/charts/app:1.2":           moved + "charts/app:1.2",
		"oci://ghcr.example/org/charts/app":               moved + "charts/app",
		"oci://ghcr.example/org/charts/":                  moved + "charts/",
		`{"from": "oci://ghcr.example/org/charts/app"}`:   `{"from": "` + moved + `charts/app"}`,
		"--chart=oci://ghcr.example/org/charts/app:1.2 x": "--chart=" + moved + "charts/app:1.2 x",
		"oci://ghcr.example/org/charts/app:1":             "",
		"oci://ghcr.example/org/charts/ap":                "",
		"oci://ghcr.example/org/undeclared:1.2":           "",
		"https://ghcr.example/org/charts/app:1.2":         "",
	} {
		if want == "" {
			want = text
		}
		o := manifest.Object{Content: map[string]any{"spec": map[string]any{"url": text}}}
		manifest.RewriteImages([]manifest.Object{o}, []string{"ghcr.example/org/charts/app:1.2"},
			func(ref string) string { return manifest.Relocate(ref, "mirror.example") })
		if got := o.Get("spec", "url"); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
