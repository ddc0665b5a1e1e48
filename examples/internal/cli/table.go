package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/pillar-go/pillar/internal/printable"
)

// Print writes value if asJSON is set, and otherwise the rows in aligned columns, each
// cell as printable text.
func Print[Cell any](w io.Writer, asJSON bool, value any, rows [][]Cell) error {
	if asJSON {
		return PrintJSON(w, value)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable.Line(fmt.Sprint(cell))
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	return table.Flush()
}
