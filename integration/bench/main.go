// Command bench measures durable calls per second through MCP, on one node and across
// one hop, beside a plain mcp-go echo server. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"
)

func main() {
	each := flag.Duration("time", 3*time.Second, "how long each measurement takes")
	rounds := flag.Int("rounds", 5, "how often each is repeated")
	echo := flag.Bool("echo", false, "be the echo server")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch {
	case *echo:
		err = serveEcho()
	case *rounds < 1 || *each <= 0:
		err = errors.New("-rounds and -time need values above zero")
	default:
		err = run(ctx, *each, *rounds)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, each time.Duration, rounds int) error {
	// Not the temporary folder, which may be in memory, where an fsync is free.
	dir, err := os.MkdirTemp(".", ".bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	lab := &lab{dir: dir}
	defer lab.stop()
	targets, err := lab.start(ctx)
	if err != nil {
		return err
	}

	fmt.Printf("%s/%s, %d cores, %s; the median of %d rounds of %v\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), rounds, each)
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
