package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// RefuseEmptyFlags fails if a flag was given no text. That is most often an unset
// shell variable, which must not stand for every interface, a new key or any sender.
func RefuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		text := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			text = strings.Join(list.GetSlice(), "")
		} else if flag.Value.Type() != "string" {
			return // It has parsed its own value.
		}
		if strings.TrimSpace(text) == "" {
			err = fmt.Errorf("--%s is empty; give it a value, or leave the flag out", flag.Name)
		}
	})
	return err
}
