package e2e

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/pkg/channel"
	"bundlectl.dev/schemas"
)

// conforms checks a JSON or YAML document against the schema of its kind.
func conforms(data []byte) (kind string, err error) {
	if data, err = yaml.YAMLToJSON(data); err != nil {
		return "", err
	}
	var header struct{ Kind string }
	if err := json.Unmarshal(data, &header); err != nil {
		return "", err
	}
	file, err := schemas.FS.Open(header.Kind + ".json")
	if err != nil {
		return header.Kind, err
	}
	defer file.Close()
	source, err := jsonschema.UnmarshalJSON(file)
	if err != nil {
		return header.Kind, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", source); err != nil {
		return header.Kind, err
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return header.Kind, err
	}
	return header.Kind, compiler.MustCompile("schema.json").Validate(doc)
}

func TestWhatTheProgramsWriteMatchesItsSchema(t *testing.T) {
	sh := withExamples(t)
	seen := map[string]bool{}
	check := func(what, data string) {
		kind, err := conforms([]byte(data))
		if seen[kind] = true; err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
	app := sh.Addon("app", "1.0.0")
	sh.Write("new/objects.yaml", testenv.ReadFile(t, app+"/objects.yaml"))
	for _, line := range []string{
		"version", "key generate --out release", "init new", "pack " + app, "inspect " + app, "inspect base@1.0.0",
		"push " + app + " --channel alpha --percent 5", "push " + app, "channel yank alpha app@1.0.0 --reason why",
		"channel list", "channel show stable", "channel show alpha", "channel log alpha",
		"resolve base --kubernetes 1.31 --lock addons.lock", "diff heartbeat@1.0.0 heartbeat@2.0.0", "diff base@1.0.0 base@1.0.0",
		"plan welcome --from 1.24 --to 1.26", "plan welcome heartbeat --from 1.20 --to 1.26",
		"mirror catalog copy", "mirror catalog copy", "verify copy", "gc catalog",
	} {
		check(line, sh.Run("bundlectl", append(strings.Fields(line), "-o", "json")...).Stdout)
	}
	err := fs.WalkDir(os.DirFS(sh.Dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data := testenv.ReadFile(t, sh.Path(path))
		if head, err := channel.ParseHead([]byte(data)); err == nil {
			data = string(head.Envelope.Payload)
		}
		if strings.HasPrefix(strings.Join(strings.Fields(data), ""), `{"apiVersion":"bundlectl.dev/v1"`) || entry.Name() == "bundlectl.yaml" {
			check(path, data)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"Bundle", "BundleConfig", "Catalog", "ChannelHead", "ChannelIndex", "ChannelListing", "EntryList", "Lock", "PickList", "Tag"} {
		if !seen[kind] {
			t.Errorf("no %s was checked", kind)
		}
	}
}

func TestSchemasOfTypedFilesCatchWhatTheProgramsDo(t *testing.T) {
	const header = "apiVersion: bundlectl.dev/v1\nkind: Bundle\n"
	for body, valid := range map[string]bool{"version: 1.10": true, "kubernets: '>=1.25'": false, "requires: [{version: '1'}]": false} {
		if _, err := conforms([]byte(header + body)); (err == nil) != valid {
			t.Errorf("%s: got %v", body, err)
		}
	}
}
