// Command release builds what is shipped: archives of the programs, and images
// of the server and the operator. The same source and Go release give the same
// bytes. It runs at the top of the checkout; `make dist` and `make image` call it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	version := flag.String("version", "", "the release's version")
	platforms := flag.String("platforms", "", "OS/ARCH pairs, separated by spaces")
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	if err := run(flag.Arg(0), *version, strings.Fields(*platforms), *out); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(what, version string, platforms []string, out string) error {
	write := map[string]func(*release) error{"archives": writeArchives, "images": writeImages}[what]
	if write == nil || version == "" || len(platforms) == 0 {
		return errors.New(`usage: release -version V -platforms "OS/ARCH..." [-out DIR] archives|images`)
	}
	r := &release{version: version, out: out}
	for _, pair := range platforms {
		system, arch, ok := strings.Cut(pair, "/")
		if !ok {
			return fmt.Errorf("platform %q is not OS/ARCH", pair)
		}
		r.platforms = append(r.platforms, platform{system, arch})
	}
	var err error
	if r.work, err = os.MkdirTemp("", "bundlectl-release-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.work)
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	return write(r)
}

type release struct {
	version   string
	platforms []platform
	out, work string
}

type platform struct{ os, arch string }

// file is one member of an archive or a layer.
type file struct {
	name string
	mode int64
	data []byte
}

// build returns a program, static and with nothing of this machine in it.
func (r *release) build(program string, p platform) (file, error) {
	name := program
	if p.os == "windows" {
		name += ".exe"
	}
	path := filepath.Join(r.work, name)
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -buildid= -X bundlectl.dev/internal/buildinfo.version="+r.version, "-o", path, "./cmd/"+program)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return file{}, fmt.Errorf("build %s for %s/%s: %w", program, p.os, p.arch, err)
	}
	data, err := os.ReadFile(path)
	return file{name, 0o755, data}, err
}
