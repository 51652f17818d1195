package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"bundlectl.dev/internal/base/document"
)

const (
	publicBlock  = "PUBLIC KEY"
	privateBlock = "PRIVATE KEY"

	maxKeyFile = 1 << 20
)

// LoadPrivateKey reads one Ed25519 or ECDSA P-256 key from a PEM file, or from
// the argument itself where that is PEM.
func LoadPrivateKey(pathOrPEM string) (*PrivateKey, error) {
	name, data, err := readKeySource(pathOrPEM)
	if err != nil {
		return nil, err
	}
	key, err := parsePrivateKey(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return key, nil
}

// LoadPublicKeys reads every key in each argument, which is a PEM file or PEM.
func LoadPublicKeys(pathOrPEM ...string) ([]PublicKey, error) {
	var keys []PublicKey
	for _, source := range pathOrPEM {
		name, data, err := readKeySource(source)
		if err != nil {
			return nil, err
		}
		found, err := ParsePublicKeys(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		keys = append(keys, found...)
	}
	return keys, nil
}

// ParsePublicKeys decodes one or more "PUBLIC KEY" blocks. Finding none is an
// error, so that an empty file never turns verification off.
func ParsePublicKeys(pem []byte) ([]PublicKey, error) {
	blocks, err := pemBlocks(pem)
	if err != nil {
		return nil, err
	}
	keys := make([]PublicKey, 0, len(blocks))
	for _, b := range blocks {
		if strings.HasSuffix(b.label, privateBlock) {
			return nil, b.errorf("this is a private key: readers take the public one, such as the .pub file")
		}
		if b.label != publicBlock {
			return nil, b.errorf("found a %q block, want %q", b.label, publicBlock)
		}
		parsed, err := x509.ParsePKIXPublicKey(b.der)
		if err != nil {
			return nil, b.errorf("the public key is damaged: copy it again")
		}
		key, err := newPublicKey(parsed)
		if err != nil {
			return nil, b.errorf("%w", err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func parsePrivateKey(pem []byte) (*PrivateKey, error) {
	blocks, err := pemBlocks(pem)
	if err != nil {
		return nil, err
	}
	var key *PrivateKey
	for _, b := range blocks {
		var parsed any
		switch b.label {
		case "EC PARAMETERS", publicBlock: // openssl writes these beside the key
			continue
		case privateBlock:
			parsed, err = x509.ParsePKCS8PrivateKey(b.der)
		case "EC " + privateBlock:
			parsed, err = x509.ParseECPrivateKey(b.der)
		default:
			return nil, b.errorf("found a %q block: %w", b.label, errOtherAlgorithm)
		}
		if err != nil {
			return nil, b.errorf("the private key is damaged, or %w", errOtherAlgorithm)
		}
		if key != nil {
			return nil, b.errorf("a second private key: keep one in each file, and name each file")
		}
		if key, err = newPrivateKey(parsed); err != nil {
			return nil, b.errorf("%w", err)
		}
	}
	if key == nil {
		return nil, errors.New("this is a public key: signing takes the private one, such as the .key file")
	}
	return key, nil
}

func isPEM(s string) bool { return strings.Contains(s, "-----BEGIN ") }

// readKeySource returns a name that is safe to print along with the bytes.
func readKeySource(pathOrPEM string) (name string, data []byte, err error) {
	if isPEM(pathOrPEM) {
		return "the key given as PEM", []byte(pathOrPEM), nil
	}
	if pathOrPEM == "" {
		return "", nil, errors.New("the key is empty: give a PEM file's path, or the PEM itself")
	}
	f, err := os.Open(pathOrPEM)
	if err != nil {
		if mayBeSecret(pathOrPEM) {
			return "", nil, errors.New("the key is neither a file nor PEM (not shown, as it may be a secret): " +
				"give a path, or the whole PEM with its BEGIN and END lines")
		}
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return "", nil, fmt.Errorf("read key %s: %w", pathOrPEM, err)
	}
	defer f.Close()
	if data, err = io.ReadAll(io.LimitReader(f, maxKeyFile+1)); err != nil {
		return "", nil, fmt.Errorf("read key: %w", err)
	}
	if len(data) > maxKeyFile {
		return "", nil, fmt.Errorf("%s: larger than 1 MiB, so not a key file", pathOrPEM)
	}
	return pathOrPEM, data, nil
}

var bareBase64 = regexp.MustCompile(`^[A-Za-z0-9+/=\s]{60,}$`)

// mayBeSecret spots key material that lost its PEM armour on the way through a
// pipeline's variables, and would otherwise be echoed as a missing file's name.
func mayBeSecret(s string) bool {
	return bareBase64.MatchString(s) || strings.Contains(s, "\n") || strings.Contains(s, privateBlock)
}

type pemBlock struct {
	label string
	der   []byte
	line  int
}

func (b pemBlock) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %w", b.line, fmt.Errorf(format, args...))
}

var pemBegin = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]{1,60})-----`)

// pemBlocks differs from encoding/pem in two ways that matter for keys. It takes
// blocks whose line breaks an editor or a pipeline has indented, escaped or
// turned into spaces. And it reports a damaged block, where encoding/pem would
// pass over it and leave a key silently out of the trusted set.
func pemBlocks(data []byte) ([]pemBlock, error) {
	rest, err := document.Text("key", data)
	if err != nil {
		return nil, err
	}
	var blocks []pemBlock
	line := 1
	for {
		at := pemBegin.FindSubmatchIndex(rest)
		if at == nil {
			break
		}
		line += bytes.Count(rest[:at[0]], []byte("\n"))
		b := pemBlock{label: string(rest[at[2]:at[3]]), line: line}
		body, after, found := bytes.Cut(rest[at[1]:], []byte("-----END "+b.label+"-----"))
		if !found {
			return nil, b.errorf("the %s block has no END line: the key was cut short", b.label)
		}
		if strings.HasPrefix(b.label, "ENCRYPTED") || bytes.Contains(body, []byte("Proc-Type:")) {
			return nil, b.errorf("the key is encrypted: decrypt it first, as with <(openssl pkey -in FILE)")
		}
		text := strings.NewReplacer(`\r`, "", `\n`, "").Replace(string(body))
		if b.der, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), "")); err != nil {
			return nil, b.errorf("the %s block is not base64: copy it again", b.label)
		}
		blocks = append(blocks, b)
		line += bytes.Count(body, []byte("\n"))
		rest = after
	}
	if len(blocks) == 0 {
		return nil, errors.New("no PEM key found: a key starts with a -----BEGIN line, " +
			"as \"bundlectl key generate\" writes it")
	}
	return blocks, nil
}
