package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/pillar-go/pillar/internal/printable"
)

// PrintTable writes rows in aligned columns, each cell as printable text.
func PrintTable[Cell any](w io.Writer, rows [][]Cell) error {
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
