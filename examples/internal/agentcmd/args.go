package agentcmd

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Args accepts from least to most arguments, or any number if most is negative.
// Otherwise it shows the command's usage on one line.
func Args(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			return fmt.Errorf("too few arguments; write %s", usage)
		case most < 0 || len(args) <= most:
			return nil
		case cmd.HasSubCommands():
			return unknownCommand(cmd, args[0])
		}
		return fmt.Errorf("too many arguments; write %s, with quotes around any that has spaces", usage)
	}
}

func unknownCommand(parent *cobra.Command, name string) error {
	parent.SuggestionsMinimumDistance = 2
	if similar := parent.SuggestionsFor(name); len(similar) > 0 {
		return fmt.Errorf("%.80q is not a command; the nearest is %s %s", name, parent.CommandPath(), similar[0])
	}
	return fmt.Errorf("%.80q is not a command; see %s --help", name, parent.CommandPath())
}
