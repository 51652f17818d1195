package cli_test

import (
	"os"
	"strings"
	"testing"

	"bundlectl.dev/internal/base/testenv"
	"bundlectl.dev/internal/cli"
)

// attempt is a command line, its exit status, and a phrase that it prints.
type attempt struct {
	line   string
	status int
	phrase string
}

func try(t *testing.T, attempts ...attempt) {
	t.Helper()
	for _, a := range attempts {
		var out strings.Builder
		status := cli.Main(strings.Fields(a.line), strings.NewReader(""), &out, &out)
		if status != a.status || !strings.Contains(out.String(), a.phrase) {
			t.Errorf("%s: status %d and %q, want %d and %q", a.line, status, out.String(), a.status, a.phrase)
		}
	}
}

// inNewFolder goes to a folder that has the sources one and two.
func inNewFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"CATALOG", "KEY", "TRUST", "POLICY"} {
		t.Setenv("BUNDLECTL_"+name, "")
	}
	t.Setenv("BUNDLECTL_STATE_DIR", t.TempDir())
	for _, name := range []string{"one", "two"} {
		testenv.WriteFile(t, name+"/bundlectl.yaml", "apiVersion: bundlectl.dev/v1\nkind: Bundle\nname: "+name+"\nversion: 1.0.0\n")
		testenv.WriteFile(t, name+"/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+name+"}\n")
	}
}

func TestAMistypedCommandLineSaysWhatWasMeant(t *testing.T) {
	inNewFolder(t)
	try(t, attempt{"push one catalog --channel stable", 0, "pushed"})
	t.Setenv("BUNDLECTL_CATALOG", "catalog")
	try(t, []attempt{
		{"", 0, "Usage:"},
		{"psuh one --channel stable", 2, `did you mean "push"?`},
		{"psuh --help", 2, `did you mean "push"?`},
		{"help channel shwo", 2, `did you mean "show"?`},
		{"help channel show", 0, "--versions"},
		{"channel --help", 0, "promote"},
		{"install one", 2, `did you mean "apply"?`},
		{"promote alpha stable one", 2, `did you mean "channel promote"?`},
		{"ls", 2, `did you mean "channel list"?`},
		{"channel yenk stable one@1.0.0 --reason x", 2, `did you mean "yank"?`},
		{"frobnicate", 2, "unknown command \"frobnicate\"\n"},
		{"completion bas", 2, `did you mean "bash"?`},
		{"completion bash", 0, "__start_bundlectl"},
		{"__complete resolve -o j", 0, "json"},
		{"push one --chanel stable", 2, "did you mean --channel?"},
		{"push one -channel stable", 2, "did you mean --channel?"},
		{"resolve --kube-version 1.31", 2, "did you mean --kubernetes?"},
		{"resolve --key release.pub", 2, "did you mean --trust?"},
		{"version --k8s 1.31", 2, "unknown flag: --k8s\n"},
		{"push one --percent 10%", 2, `--percent takes a whole number, not "10%"`},
		{"push one --dry-run=no", 2, "true or false"},
		{"resolve one:1.0.0 --kubernetes 1.31", 2, "as in one@1.0.0"},
		{"resolve one ./catalog --kubernetes 1.31", 2, "--catalog"},
		{"channel add one@1.0.0 stable", 2, "the channel comes first"},
		{"channel remove one@1.0.0 stable", 2, "the channel comes first"},
		{"channel add stable one@1.0.0 --kubernetes=", 2, "--kubernetes is empty"},
		{"channel add stable one@1.0.0 --kubernetes=*", 0, "channel stable"},
		{"channel show stable --kubernetes 1.99", 1, "the table covers Kubernetes 1.16 to"},
		{"inspect three", 1, "as in three@1.2.3"},
		{"inspect one@1.0.0 --kubernetes 1.31", 2, "published already"},
		{"rbac one --kubernetes 1.31 --service-account CI/deployer", 2, `not "CI/deployer"`},
		{"rbac one --kubernetes 1.31 --service-account deployer", 2, "takes NAMESPACE/NAME"},
		{"resolve one --policy=", 2, "--policy is empty"},
		{"resolve one --trust=", 2, "--trust is empty"},
		{"delete one --context=", 2, "--context is empty"},
		{"push one catalog --channel=", 2, "--channel is empty"},
		{"mirror catalog site --views=", 2, "--views is empty"},
		{"mirror catalog site.tar --since=", 2, "--since is empty"},
		{"verify --receipt mirror.json", 1, "only a mirror has a receipt"},
	}...)
}

func TestTheCatalogIsAnArgumentAFlagOrInTheEnvironment(t *testing.T) {
	inNewFolder(t)
	try(t, []attempt{
		{"push one two", 2, "must be the catalog"},
		{"verify", 2, "no catalog"},
		{"push one catalog", 0, "pushed"},
		{"push catalog two", 2, "catalog is a catalog, not a source"},
		{"push two catalog stable", 2, "--channel"},
		{"verify --catalog catalog", 0, "1 bundle,"},
		{"gc catalog --catalog other", 2, "not both"},
	}...)
	t.Setenv("BUNDLECTL_CATALOG", "catalog")
	try(t, []attempt{
		{"push one two", 0, "pushed     two@1.0.0"},
		{"push one one", 2, "must be the catalog"},
		{"push one other", 0, "pushed"},
		{"verify", 0, "2 bundles,"},
		{"verify other", 0, "1 bundle,"},
		{"gc", 0, "from catalog"},
	}...)
}

func TestAnAddressWithNoSchemeDoesNotBecomeADirectory(t *testing.T) {
	inNewFolder(t)
	try(t, attempt{"push one catalog --channel stable", 0, "pushed"})
	for _, address := range []string{"registry.example/addons", "localhost/addons", "127.0.0.1:1", "127.0.0.1:1/addons", "oci:/127.0.0.1:1/addons", "git@git.example:ops/addons.git"} {
		try(t, attempt{"push one " + address, 2, "oci://"}, attempt{"mirror catalog " + address, 2, "oci://"})
	}
	if entries, _ := os.ReadDir("."); len(entries) != 3 {
		t.Errorf("the folder holds %v, want the two sources and the catalog", entries)
	}
	for _, directory := range []string{"./addons.example/a", "addons.example/b", "addons.v2", "new/catalog"} {
		try(t, attempt{"push one " + directory, 0, "pushed"})
	}
}
