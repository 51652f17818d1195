package testenv

import (
	"fmt"
	"path/filepath"
	"sync"
)

// PackCorpus packs every version in the corpus, with the range that its upstream
// declares or with none, and returns the files for one `bundlectl push`.
func (s *Shell) PackCorpus(declared bool) []string {
	s.T.Helper()
	addons, dir := Addons(s.T), s.T.TempDir()
	Program(s.T, "bundlectl")
	files, results := make([]string, len(addons)), make([]Result, len(addons))
	var packers sync.WaitGroup
	turns := make(chan struct{}, 4)
	for i, a := range addons {
		files[i] = filepath.Join(dir, a.Name+"-"+a.Version+".tar")
		args := []string{"pack", a.Path, "--name", a.Name, "--version", a.Version, "--out", files[i]}
		if declared && a.Declared() != "" {
			args = append(args, "--kubernetes", a.Declared())
		}
		for _, glob := range a.Exclude {
			args = append(args, "--exclude", glob)
		}
		packers.Go(func() {
			turns <- struct{}{}
			results[i] = s.Run("bundlectl", args...)
			<-turns
		})
	}
	packers.Wait()
	for _, r := range results {
		r.OK()
	}
	return files
}

// PushCorpus publishes the whole corpus, with upstream's ranges, in the stable
// channel. The flags go to push.
func (s *Shell) PushCorpus(catalog string, flags ...string) {
	s.T.Helper()
	args := append([]string{"push", "--channel", "stable"}, flags...)
	s.Ctl(append(append(args, s.PackCorpus(true)...), catalog)...)
}

// Addon writes the source of a small add-on, and returns its folder. Its one
// object, a ConfigMap, holds "NAME VERSION". Each extra is a line of bundlectl.yaml.
func (s *Shell) Addon(name, version string, extra ...string) string {
	s.T.Helper()
	dir := filepath.Join(s.T.TempDir(), name)
	metadata := fmt.Sprintf("apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: %s\nversion: %s\n", name, version)
	for _, line := range extra {
		metadata += line + "\n"
	}
	WriteFile(s.T, filepath.Join(dir, "bundlectl.yaml"), metadata)
	WriteFile(s.T, filepath.Join(dir, "objects.yaml"), fmt.Sprintf(
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: default}\ndata: {release: %s %s}\n", name, name, version))
	return dir
}
