// Package flagcheck holds what all three programs refuse in a command line.
package flagcheck

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"
)

// Repeated refuses a flag that takes one value and is given two, where pflag would
// keep the last in silence. It sets no flag, and leaves other faults to the parser.
func Repeated(args []string, sets ...*pflag.FlagSet) (err error) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	all.SetOutput(io.Discard)
	for _, set := range sets {
		all.AddFlagSet(set)
	}
	given := map[string]string{}
	_ = all.ParseAll(args, func(flag *pflag.Flag, value string) error {
		_, isList := flag.Value.(pflag.SliceValue)
		if earlier, repeated := given[flag.Name]; repeated && !isList && earlier != value {
			err = fmt.Errorf("--%s is given twice, and takes one value: keep one", flag.Name)
		}
		given[flag.Name] = value
		return err
	})
	return err
}
