// Command lifecyclegen writes the table from which pkg/kube tells in which
// Kubernetes minors each built-in kind, field, constant and CEL function exists,
// and when it is switched on. It compares the sources of Kubernetes' releases,
// which it parses and never compiles. What they cannot tell is in history.go and
// gate_history.go.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// The table has a column for each of these minors. The first stands for every
// minor before 1.16.
const firstMinor, newestMinor = 15, 37

// modules names one release of each minor, as MINOR.PATCH of v0. To teach the
// table a new minor, add it to each module and to featureLists, and raise celModule
// and newestMinor.
var modules = []struct{ path, apis, releases string }{
	{"k8s.io/api", ".", "17.5 20.6 21.1 22.5 23.16 24.3 25.9 26.9 27.4 28.6 29.15 " + recent},
	{"k8s.io/apimachinery", "pkg/apis/meta", "17.5 20.6 21.1 22.5 23.16 24.3 25.5 26.9 27.4 28.8 29.15 " + recent},
	{"k8s.io/apiextensions-apiserver", "pkg/apis", "24.2 25.4 26.9 27.6 28.6 29.6 " + recent},
	{"k8s.io/kube-aggregator", "pkg/apis", "27.2 28.6 29.14 " + recent},
}

const recent = "30.14 31.14 32.13 33.13 34.13 35.12 36.8 37.4"

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: lifecyclegen FILE")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "lifecyclegen:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, file string) error {
	dirs, err := download(ctx)
	if err != nil {
		return err
	}
	table, err := generate(dirs)
	if err != nil {
		return err
	}
	return os.WriteFile(file, table, 0o644)
}

// download fetches every release, and returns the folders by PATH@VERSION.
func download(ctx context.Context) (map[string]string, error) {
	args := []string{"mod", "download", "-json", celModule}
	for _, list := range featureLists {
		args = append(args, list.module)
	}
	for _, m := range modules {
		for release := range strings.FieldsSeq(m.releases) {
			args = append(args, m.path+"@v0."+release)
		}
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = os.TempDir() // outside our module, so that go.sum stays as it is
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, runErr := cmd.Output()
	dirs := map[string]string{}
	for dec := json.NewDecoder(bytes.NewReader(out)); dec.More(); {
		var m struct{ Path, Version, Dir, Error string }
		if err := dec.Decode(&m); err != nil {
			return nil, fmt.Errorf("go mod download: %w", err)
		}
		if m.Error != "" {
			return nil, fmt.Errorf("go mod download: %s", m.Error)
		}
		dirs[m.Path+"@"+m.Version] = m.Dir
	}
	if runErr != nil {
		return nil, fmt.Errorf("go mod download: %w: %s", runErr, &stderr)
	}
	return dirs, nil
}

func generate(dirs map[string]string) ([]byte, error) {
	apis := timeline{}
	for _, m := range modules {
		var read []int
		for release := range strings.FieldsSeq(m.releases) {
			minorText, _, _ := strings.Cut(release, ".")
			minor, err := strconv.Atoi(minorText)
			if err != nil {
				return nil, err
			}
			read = append(read, minor)
			types, err := readRelease(dirs[m.path+"@v0."+release], m.apis)
			if err != nil {
				return nil, err
			}
			apis.add(minor, types)
		}
		apis.setRead(read)
	}
	features, err := readGates(dirs)
	if err != nil {
		return nil, err
	}
	cel, err := celLines(dirs[celModule])
	if err != nil {
		return nil, err
	}
	return apis.table(features, append(features.lines(), cel...))
}
