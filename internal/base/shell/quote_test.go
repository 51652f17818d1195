package shell

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheShellReadsEachWordBack(t *testing.T) {
	words := []string{
		"",
		"a b",
		"it's",
		`"x"`,
		"$(echo no)",
		"`echo no`",
		"a;echo no",
		"*",
		"~",
		"a\nb",
		`\`,
		"#",
		">=1.2",
	}
	out, err := exec.Command("sh", "-c", `printf '%s|' `+Join(words...)).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

func TestPlainWordsStayPlain(t *testing.T) {
	const want = "metallb@0.14.1+2 oci://registry.example/addons -l owner=helm,name=web"
	if got := Join(strings.Fields(want)...); got != want {
		t.Errorf("got %s", got)
	}
}
