// Command pillar is the everyday tool of an agent's owner: it sets up a home, sends
// and reads mail, and looks after trust, grants and the mailbox.
package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/mailbox"
)

// app is what all subcommands share.
type app struct {
	home           *agentcmd.Home
	asJSON         bool
	stdout, stderr io.Writer
}

func main() { cli.Main(newRoot()) }

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "pillar",
		Short: "Send and read an agent's signed, encrypted mail",
		Long: `Send and read an agent's signed, encrypted mail.

An agent lives in a home folder. PILLAR_PASSPHRASE unlocks its keychain. Any number
of commands may use one home at a time.`,
		Example: `  pillar init --directory https://mesh.example.org/directory.json
  pillar id
  pillar send bob "the build is green"
  pillar inbox`,
	}
	a := &app{home: agentcmd.HomeFlag(root), stdout: root.OutOrStdout(), stderr: root.ErrOrStderr()}
	root.PersistentFlags().BoolVar(&a.asJSON, "json", false, "print JSON, one value on each line")

	addSection(root, "Setting up:", a.initCommand(), a.idCommand(), a.refreshCommand(), a.carriersCommand(), a.peersCommand())
	return root
}

func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

type runFunc = func(cmd *cobra.Command, args []string) error

// inFolder runs a subcommand that needs no passphrase, on a home that exists.
func (a *app) inFolder(run func(cmd *cobra.Command, home mailbox.Home, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		home, err := a.home.Folder()
		if err != nil {
			return err
		}
		if err := agentcmd.RequireHome(home); err != nil {
			return err
		}
		return run(cmd, home, args)
	}
}

// print writes value under --json, and otherwise the rows in aligned columns.
func (a *app) print(value any, rows ...[]string) error {
	if a.asJSON {
		return cli.PrintJSON(a.stdout, value)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] = printable.Line(cell)
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	return table.Flush()
}

// row is one line of a table.
func row(cells ...any) []string {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	return texts
}

// say tells the user something that is not data, on one line of stderr.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, printable.Line(fmt.Sprintf(format, args...)))
}

// printList writes a line for each item, as JSON or as a row of one table.
func printList[T any](a *app, items []T, format func(T) []string) error {
	var rows [][]string
	for _, item := range items {
		if !a.asJSON {
			rows = append(rows, format(item))
		} else if err := cli.PrintJSON(a.stdout, item); err != nil {
			return err
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return a.print(nil, rows...)
}
