package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"bundlectl.dev/internal/cli"
	"bundlectl.dev/internal/operator"
	"bundlectl.dev/internal/server"
)

const commandsIntro = `<!-- Written by "make generate" from the programs' own help. -->

# Commands

Results go to standard output, and notes and progress to standard error. With ` + "`-o json`" + `, a result is a
document whose schema is in [schemas/](../schemas).

| exit status | meaning |
| --- | --- |
| 0 | done |
| 1 | failed |
| 2 | bad usage, such as a flag or argument that is empty |
| 3 | nothing fits the cluster, or a plan is blocked |
| 4 | a digest, a signature or the source policy was not satisfied |

` + "`bundlectl completion bash|zsh|fish|powershell`" + ` prints a shell's completions.

`

func generateCommands() []byte {
	root := cli.NewRoot(nil, io.Discard, io.Discard)
	var index, pages bytes.Buffer
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Name() == "completion" { // cobra's own, which the introduction covers
			return
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
		if cmd.HasSubCommands() && cmd.Use == cmd.Name() {
			return
		}
		name := strings.TrimPrefix(cmd.CommandPath(), "bundlectl ")
		fmt.Fprintf(&index, "| [%s](#%s) | %s |\n", name, strings.ReplaceAll(name, " ", "-"), cmd.Short)
		fmt.Fprintf(&pages, "\n## %s\n\n```text\n%s\n\n%s\n", name, strings.TrimSuffix(cmd.UseLine(), " [flags]"), cmp.Or(cmd.Long, cmd.Short+"."))
		if cmd.Example != "" {
			fmt.Fprintf(&pages, "\nExamples:\n%s\n", cmd.Example)
		}
		if flags := cmd.LocalNonPersistentFlags().FlagUsages(); flags != "" {
			fmt.Fprintf(&pages, "\nFlags:\n%s", flags)
		}
		pages.WriteString("```\n")
	}
	visit(root)

	out := bytes.NewBufferString(commandsIntro + "| command | what it does |\n| --- | --- |\n" + index.String())
	fmt.Fprintf(out, "\nEvery command also takes:\n\n```text\n%s```\n%s", root.PersistentFlags().FlagUsages(), &pages)
	for _, program := range []struct {
		name string
		main func(args []string, stdout, stderr io.Writer) int
	}{{"bundle-server", server.Main}, {"bundle-operator", operator.Main}} {
		fmt.Fprintf(out, "\n## %s\n\n```text\n", program.name)
		program.main([]string{"--help"}, out, out)
		out.WriteString("```\n")
	}
	return out.Bytes()
}
