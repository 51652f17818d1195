package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/base/document"
	"bundlectl.dev/pkg/trust"
)

// KeyReport is what `key generate -o json` prints.
type KeyReport struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// ID is how heads and messages name the key.
	ID        string `json:"id"`
	Algorithm string `json:"algorithm"`
	// PrivateKey and PublicKey are the files that were written.
	PrivateKey string `json:"privateKey"`
	PublicKey  string `json:"publicKey"`
}

func init() { register(newKey) }

func newKey(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "key", Short: "Make keys that sign channels", GroupID: groupPublish}
	cmd.AddCommand(newKeyGenerate(a))
	return cmd
}

func newKeyGenerate(a *app) *cobra.Command {
	var name, algorithm string
	cmd := &cobra.Command{
		Use:   "generate --out NAME",
		Short: "Write a new key pair as NAME.key and NAME.pub",
		Long: `Write a new key pair as NAME.key and NAME.pub. Writers sign with the first
(--key), and readers verify with the second (--trust). Both are standard PEM.
The private key is not encrypted, and only its owner may read the file. An
existing file is never replaced.`,
		Example: `  bundlectl key generate --out release
  bundlectl push ./metallb ./catalog --channel stable --key release.key
  bundlectl render metallb --catalog ./catalog --trust release.pub`,
		Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			name = strings.TrimSuffix(name, ".key")
			if name == "" || os.IsPathSeparator(name[len(name)-1]) {
				return usagef("--out needs a name for the two files, as in --out release")
			}
			key, err := trust.GenerateKey(trust.Algorithm(algorithm))
			if err != nil {
				return usageError{err}
			}
			r := KeyReport{document.APIVersion, "Key", key.Public().ID(), algorithm, name + ".key", name + ".pub"}
			if err := writeKeyPair(key, r.PrivateKey, r.PublicKey); err != nil {
				return err
			}
			return a.report(r, func(p *printer) {
				p.linef("generated %s key %s", r.Algorithm, r.ID)
				p.row("  "+r.PrivateKey, "keep it secret; writers sign with --key")
				p.row("  "+r.PublicKey, "hand it out; readers verify with --trust")
			})
		},
	}
	cmd.Flags().StringVar(&name, "out", "", "`NAME` of the two files, with no extension")
	cmd.Flags().StringVar(&algorithm, "algorithm", string(trust.Ed25519),
		"`name` of the signature scheme: ed25519 or ecdsa-p256")
	return cmd
}

// writeKeyPair writes both files or neither.
func writeKeyPair(key *trust.PrivateKey, privateFile, publicFile string) error {
	private, err := key.PEM()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(privateFile), 0o700); err != nil {
		return err
	}
	if err := createKeyFile(privateFile, private, 0o600); err != nil {
		return err
	}
	if err := createKeyFile(publicFile, key.Public().PEM(), 0o644); err != nil {
		return errors.Join(err, os.Remove(privateFile))
	}
	return nil
}

func createKeyFile(path string, data []byte, perm fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and a key is never replaced: choose another name", path)
	} else if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
