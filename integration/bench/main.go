// Command bench measures meshd's processes: calls a second, the cost of paused runs, and
// the cost of a step in a long run. docs/performance.md has the method.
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
	"time"
)

type options struct {
	only          string
	each, settle  time.Duration
	rounds        int
	paused, steps int
}

func main() {
	var opts options
	flag.StringVar(&opts.only, "only", "", "run one `part`: calls, paused or steps")
	flag.IntVar(&opts.rounds, "rounds", 5, "how often each measurement is repeated")
	flag.DurationVar(&opts.each, "time", 3*time.Second, "how long calls are counted in each round")
	flag.IntVar(&opts.paused, "paused", 100_000, "how many runs are paused")
	flag.DurationVar(&opts.settle, "settle", 30*time.Second, "how long a node is idle before its memory is read")
	flag.IntVar(&opts.steps, "steps", 10_000, "the steps of the long run; the short one has a tenth")
	echo := flag.Bool("echo", false, "be the echo server")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch {
	case *echo:
		err = serveEcho()
	case opts.rounds < 1 || opts.each <= 0 || opts.paused < 1 || opts.steps < 10:
		err = errors.New("-rounds, -time and -paused need values above zero, and -steps one of 10 or more")
	default:
		err = run(ctx, opts)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type part struct {
	name string
	run  func(context.Context, *lab, options) error
}

func run(ctx context.Context, opts options) error {
	parts := slices.DeleteFunc([]part{{"calls", benchCalls}, {"paused", benchPaused}, {"steps", benchSteps}},
		func(p part) bool { return opts.only != "" && opts.only != p.name })
	if len(parts) == 0 {
		return errors.New("-only needs calls, paused or steps")
	}
	// Not the temporary folder, which may be in memory, where an fsync is free.
	dir, err := os.MkdirTemp(".", ".bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	lab := &lab{dir: dir}
	if err := lab.build(ctx); err != nil {
		return err
	}

	fmt.Printf("%s/%s, %d cores, %s; the median of %d rounds\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), opts.rounds)
	var errs []error
	for _, p := range parts {
		fmt.Println()
		if err := p.run(ctx, lab, opts); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", p.name, err))
		}
		lab.stop()
	}
	return errors.Join(errs...)
}

// judge prints a figure beside its target. A miss is an error.
func judge(figure, target string, met bool) error {
	if !met {
		fmt.Printf("  %s; the target of %s is MISSED\n", figure, target)
		return fmt.Errorf("missed the target of %s", target)
	}
	fmt.Printf("  %s; the target of %s is met\n", figure, target)
	return nil
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
