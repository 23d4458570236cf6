package main

import (
	"strings"
	"text/tabwriter"
)

// printTable prints rows under their heading, which is the first, with each cell on
// one line. If there are none, it says so instead.
func (c *cli) printTable(rows [][]string, ifEmpty string) {
	if len(rows) == 1 {
		c.notef("%s", ifEmpty)
		return
	}
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = w.Write([]byte(strings.Join(strings.Fields(cell), " ") + "\t")) // a Builder takes everything
		}
		_, _ = w.Write([]byte("\n"))
	}
	_ = w.Flush()
	for line := range strings.Lines(table.String()) {
		c.printf("%s", strings.TrimRight(line, " \n"))
	}
}
