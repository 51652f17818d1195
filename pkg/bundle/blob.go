package bundle

import (
	"errors"
	"fmt"
	"hash"
	"io"

	_ "crypto/sha256" // for package digest
	_ "crypto/sha512" // mirrored images may use SHA-512 digests

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ErrIntegrity marks stored content that is not what its descriptor says, or
// that is oversized or malformed.
var ErrIntegrity = errors.New("integrity check failed")

// Blob is content together with the descriptor that names it.
type Blob struct {
	ocispec.Descriptor
	Data []byte
}

// NewBlob describes data by its size and SHA-256 digest.
func NewBlob(mediaType string, data []byte) Blob {
	d := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	return Blob{Descriptor: d, Data: data}
}

// Verified wraps r so that content which differs from d ends in ErrIntegrity
// and not in io.EOF. It reads at most one byte past d.Size, and withholds the
// last bytes of bad content, so a caller that stops at d.Size sees the error too.
func Verified(r io.ReadCloser, d ocispec.Descriptor) io.ReadCloser {
	v := &verifier{ReadCloser: r, want: d}
	if err := d.Digest.Validate(); err != nil || d.Size < 0 {
		v.err = fmt.Errorf("%w: malformed descriptor (digest %.80q, size %d)", ErrIntegrity, d.Digest, d.Size)
		return v
	}
	v.hash = d.Digest.Algorithm().Hash()
	return v
}

type verifier struct {
	io.ReadCloser
	want ocispec.Descriptor
	hash hash.Hash
	read int64
	err  error
}

func (v *verifier) Read(p []byte) (int, error) {
	if v.err != nil {
		return 0, v.err
	}
	var n int
	if left := v.want.Size - v.read; left > 0 {
		n, v.err = v.ReadCloser.Read(p[:min(int64(len(p)), left)])
		v.hash.Write(p[:n])
		v.read += int64(n)
	}
	// Only a bare EOF is the end: a wrapped one is a broken connection.
	ended := v.err == io.EOF //nolint:errorlint
	switch {
	case v.err != nil && !ended:
	case v.read == v.want.Size:
		if err := v.finish(ended); err != nil {
			v.err = err
			return 0, err
		}
		v.err = io.EOF
	case ended:
		v.err = fmt.Errorf("%w: %s ends after %d of its %d bytes", ErrIntegrity, v.want.Digest, v.read, v.want.Size)
	}
	return n, v.err
}

func (v *verifier) finish(ended bool) error {
	if !ended {
		var extra [1]byte
		// A failure here does not matter: the digest vouches for what was read.
		if n, _ := io.ReadFull(v.ReadCloser, extra[:]); n > 0 {
			return fmt.Errorf("%w: %s is longer than its %d bytes", ErrIntegrity, v.want.Digest, v.want.Size)
		}
	}
	if got := digest.NewDigest(v.want.Digest.Algorithm(), v.hash); got != v.want.Digest {
		return fmt.Errorf("%w: content named %s has the digest %s", ErrIntegrity, v.want.Digest, got)
	}
	return nil
}
