package main

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

const countScript = `export const meta = { name: "count", description: "Makes one call after another." };
let sum = 0;
for (let i = 1; i <= args; i++) sum += Number((await call("echo", { text: String(i) })).text);
return sum;
`

const maxStepRatio = 1.5

// benchSteps compares the cost of a step in a long run with that in a short one.
func benchSteps(ctx context.Context, lab *lab, opts options) error {
	n, err := lab.newNode("steps", countScript)
	if err != nil {
		return err
	}
	if _, err := n.start(ctx); err != nil {
		return err
	}
	fmt.Println("Steps of one run")
	short, long := opts.steps/10, opts.steps
	// A cold node would slow the first short run, which would flatter the long ones.
	if _, err := n.timeSteps(ctx, short); err != nil {
		return err
	}
	times := map[int][]time.Duration{}
	for range opts.rounds {
		for _, steps := range []int{short, long} {
			each, err := n.timeSteps(ctx, steps)
			if err != nil {
				return err
			}
			times[steps] = append(times[steps], each)
		}
	}
	inShort, inLong := median(times[short]), median(times[long])
	ratio := float64(inLong) / float64(inShort)
	return judge(fmt.Sprintf("a step of %d takes %v and one of %d takes %v, which is %.2f times", short, inShort, long, inLong, ratio),
		fmt.Sprintf("at most %v times", maxStepRatio), ratio <= maxStepRatio)
}

// timeSteps returns the time for each step of a run that has so many.
func (n *node) timeSteps(ctx context.Context, steps int) (time.Duration, error) {
	began := time.Now()
	err := n.expect(ctx, "count", strconv.Itoa(steps), strconv.Itoa(steps*(steps+1)/2))
	return (time.Since(began) / time.Duration(steps)).Round(time.Microsecond), err
}
