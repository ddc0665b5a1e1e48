package cli

import (
	"bufio"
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
	out := bufio.NewWriter(w) // A tabwriter makes a write of each cell and each gap.
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable.Line(fmt.Sprint(cell))
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	_ = table.Flush() // out repeats the error.
	return out.Flush()
}
