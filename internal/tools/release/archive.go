package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"bundlectl.dev/internal/base/atomicfile"
	"bundlectl.dev/internal/cli"
)

// epoch is every file's time. It is the earliest that a zip can hold.
var epoch = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)

func writeArchives(r *release) error {
	common, err := commonFiles()
	if err != nil {
		return err
	}
	var checksums bytes.Buffer
	for _, p := range r.platforms {
		files := slices.Clone(common)
		for _, program := range []string{"bundlectl", "bundle-server"} { // the operator runs only from its image
			f, err := r.build(program, p)
			if err != nil {
				return err
			}
			files = append(files, f)
		}
		folder := fmt.Sprintf("bundlectl_%s_%s_%s", r.version, p.os, p.arch)
		for i := range files {
			files[i].name = folder + "/" + files[i].name
		}
		name, write := folder+".tar.gz", writeTarGz
		if p.os == "windows" {
			name, write = folder+".zip", writeZip
		}
		sum := sha256.New()
		err := atomicfile.Stream(filepath.Join(r.out, name), 0o666, func(w io.Writer) error { return write(io.MultiWriter(w, sum), files) })
		if err != nil {
			return err
		}
		fmt.Fprintf(io.MultiWriter(&checksums, os.Stdout), "%x  %s\n", sum.Sum(nil), name)
	}
	return atomicfile.Write(filepath.Join(r.out, "checksums.txt"), checksums.Bytes(), 0o666)
}

// commonFiles returns what every archive holds beside the programs.
func commonFiles() (files []file, err error) {
	for _, root := range []string{"LICENSE", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "deploy", "docs", "examples", "recipes", "schemas"} {
		err := fs.WalkDir(os.DirFS("."), root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || (root == "schemas" && strings.HasSuffix(path, ".go")) {
				return err
			}
			data, err := os.ReadFile(path)
			files = append(files, file{path, 0o644, data})
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for _, c := range [][2]string{{"bash", "bundlectl.bash"}, {"zsh", "_bundlectl"}, {"fish", "bundlectl.fish"}, {"powershell", "bundlectl.ps1"}} {
		var script bytes.Buffer
		if cli.Main([]string{"completion", c[0]}, nil, &script, os.Stderr) != 0 {
			return nil, fmt.Errorf("no completions for %s", c[0])
		}
		files = append(files, file{"completions/" + c[1], 0o644, script.Bytes()})
	}
	return files, nil
}

// writeTarGz takes a name that ends in a slash for a folder.
func writeTarGz(w io.Writer, files []file) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: f.mode, Size: int64(len(f.data)), ModTime: epoch}); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, files []file) error {
	archive := zip.NewWriter(w)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(fs.FileMode(f.mode))
		member, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := member.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
