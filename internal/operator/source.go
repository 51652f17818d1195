package operator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"
	kubeclient "sigs.k8s.io/controller-runtime/pkg/client"

	"bundlectl.dev/internal/addon/choose"
	"bundlectl.dev/internal/catalog"
	"bundlectl.dev/internal/catalog/store"
	"bundlectl.dev/pkg/client"
	"bundlectl.dev/pkg/trust"
)

// source reaches one Addon's catalog for one resolution, with the credentials
// and keys that its Secrets hold now. It keeps the blobs that it reads for the
// next, so polling a channel that has not changed reads only the head.
type source struct {
	store.Store
	reconciler *reconciler
	addon      *Addon
	memory     trust.Memory

	opts catalog.Options
	// dir holds certificates, which transports take as files.
	dir string

	mu          sync.Mutex
	known, used map[digest.Digest][]byte
}

func (s *source) secret(ctx context.Context, field, name string) (map[string][]byte, error) {
	var secret corev1.Secret
	key := kubeclient.ObjectKey{Namespace: s.reconciler.Namespace, Name: name}
	if err := s.reconciler.client.Get(ctx, key, &secret); err != nil {
		return nil, fmt.Errorf("%s: in namespace %s: %w", field, s.reconciler.Namespace, err)
	}
	return secret.Data, nil
}

func (s *source) network(ctx context.Context) (catalog.Options, error) {
	spec := s.addon.Spec
	s.opts = s.reconciler.Network
	s.opts.PlainHTTP, s.opts.Retries = spec.PlainHTTP, 1 // the next round is the retry
	if spec.CredentialsSecret == "" {
		return s.opts, nil
	}
	data, err := s.secret(ctx, "credentialsSecret", spec.CredentialsSecret)
	if err == nil {
		if err = s.useCredentials(data); err != nil {
			err = fmt.Errorf("credentialsSecret %s: %w", spec.CredentialsSecret, err)
		}
	}
	return s.opts, err
}

func (s *source) useCredentials(data map[string][]byte) (err error) {
	text := func(key string) string { return strings.TrimRight(string(data[key]), "\r\n") }
	before := s.opts
	s.opts.Token, s.opts.Username, s.opts.Password = text("token"), text("username"), text("password")
	s.opts.S3AccessKey, s.opts.S3SecretKey = text("AWS_ACCESS_KEY_ID"), text("AWS_SECRET_ACCESS_KEY")
	var docker struct{ Auths keychain }
	if config, ok := data[corev1.DockerConfigJsonKey]; ok && json.Unmarshal(config, &docker) != nil {
		return fmt.Errorf("%s is not a Docker configuration", corev1.DockerConfigJsonKey)
	}
	if docker.Auths == nil && s.opts.Token+s.opts.Username != "" {
		login := authn.AuthConfig{Username: s.opts.Username, Password: s.opts.Password, RegistryToken: s.opts.Token}
		docker.Auths = keychain{cmp.Or(s.addon.Spec.Catalog, s.addon.Spec.OCI): login}
	}
	files := map[string]*string{"ca.crt": &s.opts.CAFile, "tls.crt": &s.opts.CertFile, "tls.key": &s.opts.KeyFile}
	for key, file := range files {
		if len(data[key]) == 0 {
			continue
		}
		if s.dir == "" {
			if s.dir, err = os.MkdirTemp("", "bundle-operator-"); err != nil {
				return err
			}
		}
		*file = filepath.Join(s.dir, key)
		if err := os.WriteFile(*file, data[key], 0o600); err != nil {
			return err
		}
	}
	if docker.Auths != nil {
		s.opts.Keychain = docker.Auths
	} else if s.opts.CAFile == before.CAFile && s.opts.CertFile+s.opts.S3AccessKey == "" {
		return fmt.Errorf("it has none of the keys token, username, %s, AWS_ACCESS_KEY_ID, ca.crt and tls.crt",
			corev1.DockerConfigJsonKey)
	}
	return nil
}

// keychain holds registry credentials by address, as a Docker configuration does.
type keychain map[string]authn.AuthConfig

func (k keychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	for _, address := range slices.Sorted(maps.Keys(k)) {
		host := address
		if _, rest, found := strings.Cut(address, "://"); found {
			host = rest
		}
		host, _, _ = strings.Cut(host, "/")
		if host == target.RegistryStr() || "index."+host == target.RegistryStr() && host == "docker.io" {
			return authn.FromConfig(k[address]), nil
		}
	}
	return authn.Anonymous, nil
}

func (s *source) open(ctx context.Context, address string) (*choose.Catalog, error) {
	verifier, err := s.verifier(ctx, address)
	if err != nil {
		return nil, err
	}
	if s.Store, err = catalog.Open(ctx, address, s.opts); err != nil {
		return nil, err
	}
	s.used = map[digest.Digest][]byte{}
	reader := client.FromSource(s, client.Options{Verifier: verifier})
	return &choose.Catalog{Client: reader, Signed: verifier != nil}, nil
}

// verifier is nil where no key is trusted.
func (s *source) verifier(ctx context.Context, address string) (_ *trust.Verifier, err error) {
	settings := trust.Settings{Memory: s.memory}
	if spec := s.addon.Spec.Trust; spec != nil {
		settings.Keys = func() ([]trust.PublicKey, error) { return s.trustedKeys(ctx, spec.Secret) }
		settings.Origin, settings.MinSequence = spec.Origin, spec.MinSequence
		if spec.AllowExpiredFor != "" {
			if settings.AllowExpiredFor, err = trust.ParseDuration(spec.AllowExpiredFor); err != nil {
				return nil, fmt.Errorf("%w: trust.allowExpiredFor: %w", errInvalid, err)
			}
		}
	}
	return trust.NewVerifier(s.opts.Policy, address, settings)
}

func (s *source) trustedKeys(ctx context.Context, secret string) ([]trust.PublicKey, error) {
	data, err := s.secret(ctx, "trust.secret", secret)
	if err != nil {
		return nil, err
	}
	var all []trust.PublicKey
	for _, name := range slices.Sorted(maps.Keys(data)) {
		keys, err := trust.ParsePublicKeys(data[name])
		if err != nil {
			return nil, fmt.Errorf("trust.secret %s: %s: %w", secret, name, err)
		}
		all = append(all, keys...)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("trust.secret %s holds no public key", secret)
	}
	return all, nil
}

// Blob is the store's, through the blobs of the last resolution. The client has
// bounded d.Size.
func (s *source) Blob(ctx context.Context, repo string, d ocispec.Descriptor) (_ io.ReadCloser, err error) {
	data, known := s.known[d.Digest]
	if !known {
		if data, err = store.Read(ctx, s.Store, repo, d, d.Size); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used[d.Digest] = data
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (s *source) close(ctx context.Context) {
	if s.Store != nil {
		_ = s.Close(ctx) // it was only read
	}
	if s.dir != "" {
		_ = os.RemoveAll(s.dir)
	}
}
