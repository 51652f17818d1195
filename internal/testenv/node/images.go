//go:build linux

package node

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/testenv/images"
)

// The images that [Registry] starts with.
const (
	// Busybox has sh, sleep, nc, httpd and the like on its PATH.
	Busybox = Registry + "/busybox:1"
	// Fixture runs the program in the folder fixture, and takes its flags as args.
	Fixture = Registry + "/fixture:1"

	pauseImage      = Registry + "/pause:1"
	registryAddress = IP + ":5000"
)

// goEnv is the environment before any test changed it, where the go command finds its caches.
var goEnv = os.Environ()

func (n *Node) serveRegistry(t testing.TB) {
	t.Helper()
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	listener := n.listen(t, registryAddress)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })

	busybox := testenv.Tool(t, "busybox")
	applets, err := exec.Command(busybox, "--list").Output()
	check(t, err)
	layer := programLayer(t, busybox, strings.Fields(string(applets))...)
	n.Push(t, Busybox, image(t, layer, v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sh"}}))
	n.Push(t, pauseImage, image(t, layer, v1.Config{User: "65535", Cmd: []string{"/bin/sleep", "2147483647"}}))

	fixture := n.path("fixture")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", fixture, "./internal/testenv/node/fixture")
	build.Dir, build.Env = testenv.Root(), append(goEnv, "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the fixture: %v\n%s", err, out)
	}
	n.Push(t, Fixture, ProgramImage(t, fixture))
}

// Push stores an image in [Registry].
func (n *Node) Push(t testing.TB, reference string, image v1.Image) {
	t.Helper()
	ref, err := name.ParseReference(reference, name.Insecure)
	check(t, err)
	check(t, remote.Write(ref, image, remote.WithTransport(n.Client().Transport)))
}

// ProgramImage returns an image that runs one static program.
func ProgramImage(t testing.TB, program string) v1.Image {
	t.Helper()
	return image(t, programLayer(t, program), v1.Config{Entrypoint: []string{"/bin/" + filepath.Base(program)}})
}

func image(t testing.TB, layer v1.Layer, config v1.Config) v1.Image {
	t.Helper()
	base := images.Image(layer)
	file, err := base.ConfigFile()
	check(t, err)
	file.OS, file.Architecture, file.Config = "linux", runtime.GOARCH, config
	configured, err := mutate.ConfigFile(base, file)
	check(t, err)
	return configured
}

// programLayer holds /tmp, and in /bin a program and links to it.
func programLayer(t testing.TB, program string, links ...string) v1.Layer {
	t.Helper()
	data, err := os.ReadFile(program)
	check(t, err)
	base := filepath.Base(program)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	check(t, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}))
	check(t, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}))
	for _, link := range links {
		if link != base {
			check(t, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + link, Linkname: base}))
		}
	}
	check(t, archive.WriteHeader(&tar.Header{Name: "bin/" + base, Mode: 0o755, Size: int64(len(data))}))
	_, err = archive.Write(data)
	check(t, err)
	check(t, archive.Close())
	return static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer)
}
