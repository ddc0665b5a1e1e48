package main

import (
	"fmt"
	"io"
	"time"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/mailbox"
)

// print writes value under --json, and otherwise the rows in aligned columns.
func (a *app) print(value any, rows ...[]any) error {
	return cli.Print(a.stdout, a.asJSON, value, rows)
}

// row is one line of a table.
func row(cells ...any) []any { return cells }

// say tells the user something that is not data, on one line of stderr.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, printable.Line(fmt.Sprintf(format, args...)))
}

// printList writes a line for each item, as JSON or as a row of one table.
func printList[T any](a *app, items []T, format func(T) []any) error {
	var rows [][]any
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

func appendRows[T any](rows [][]any, label string, items []T) [][]any {
	for _, item := range items {
		rows = append(rows, row(label, item))
	}
	return rows
}

// printNone stands for a document that is not installed.
func (a *app) printNone(explanation string) error {
	a.say("%s", explanation)
	return a.print(nil)
}

func (a *app) printMessage(w io.Writer, m *mailbox.Message, names agentcmd.Names, outbound bool) error {
	if a.asJSON {
		return agentcmd.WriteJSON(w, m)
	}
	return agentcmd.WriteText(w, m, names, outbound)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func formatExpiry(t time.Time) string {
	if time.Now().After(t) {
		return formatTime(t) + ", which has passed"
	}
	return formatTime(t)
}

// createDocument writes a signed document to a file that does not exist yet.
func createDocument(path string, document []byte) error {
	return userfile.Create(path, fmt.Appendf(nil, "%s\n", document))
}

// withFile heads a document's rows with the file that it was written to, if any.
func withFile(file string, rows ...[]any) [][]any {
	if file == "" {
		return rows
	}
	return append([][]any{row("file", file)}, rows...)
}
