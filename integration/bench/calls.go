package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

// benchCalls counts durable calls a second through MCP, on one node and across one hop,
// beside a plain mcp-go echo server.
func benchCalls(ctx context.Context, lab *lab, opts options) error {
	targets, err := lab.startTargets(ctx)
	if err != nil {
		return err
	}
	each, rounds := opts.each, opts.rounds
	fmt.Printf("Calls, in rounds of %v\n", each)
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(out, "callers\ttarget\tcalls/s\tlowest\thighest\tp50\tof echo")
	for _, callers := range []int{1, 64} {
		results := make([][]result, len(targets))
		// The targets take turns, so that a slow spell of the machine hits them alike.
		for range rounds {
			for i, t := range targets {
				r, err := measure(ctx, t, callers, each)
				if err != nil {
					return fmt.Errorf("%s: %w", t.name, err)
				}
				results[i] = append(results[i], r)
			}
		}
		for i, rs := range results {
			slices.SortFunc(rs, func(a, b result) int { return int(a.rate - b.rate) })
			median, echo := rs[rounds/2], results[0][rounds/2]
			fmt.Fprintf(out, "%d\t%s\t%.0f\t%.0f\t%.0f\t%v\t%.2f\n", callers, targets[i].name,
				median.rate, rs[0].rate, rs[rounds-1].rate, median.p50.Round(10*time.Microsecond), median.rate/echo.rate)
		}
	}
	return out.Flush()
}
