// What the library in pkg/ shares with the programs. Like pkg/, it requires
// nothing from Kubernetes or from a cloud provider.
module bundlectl.dev/internal/base

go 1.26.0

replace bundlectl.dev/pkg => ../../pkg

require (
	bundlectl.dev/pkg v0.0.0
	github.com/gofrs/flock v0.13.2
	github.com/google/go-cmp v0.7.0
	github.com/opencontainers/go-digest v1.0.0
	github.com/opencontainers/image-spec v1.1.1
	go.yaml.in/yaml/v3 v3.0.5
	golang.org/x/sync v0.24.0
	golang.org/x/text v0.43.0
)

require (
	github.com/Masterminds/semver/v3 v3.5.0 // indirect
	github.com/secure-systems-lab/go-securesystemslib v0.11.1 // indirect
	golang.org/x/crypto v0.58.0 // indirect
	golang.org/x/sys v0.49.0 // indirect
)
