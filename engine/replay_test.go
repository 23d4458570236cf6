package engine

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"pgregory.net/rapid"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/internal/jsonvalue"
	"github.com/meshd/meshd/internal/store"
)

// A generated script numbers its calls in the order in which it makes them, and logs
// when each is made and heard. So its log and its result show the order of outcomes.
const scriptHead = `export const meta = { name: "main", description: "Generated." };
	let made = 0;
	const all = [];
	const step = (fails) => {
		const n = ++made;
		log("made", n);
		all.push(call("work", { n, fails }).finally(() => log("heard", n)));
		return all.at(-1);
	};
	const result = await (async () => `

const scriptTail = `)().catch((e) => e.code);
	for (let i = 0; i < all.length; i++) await all[i].catch(() => {});
	return result;`

// expression draws the JavaScript of a promise.
func expression(t *rapid.T, depth int) string {
	if depth == 0 {
		return fmt.Sprintf("step(%v)", rapid.IntRange(0, 4).Draw(t, "luck") == 4)
	}
	a, b := expression(t, rapid.IntRange(0, depth-1).Draw(t, "depth")), expression(t, depth-1)
	return fmt.Sprintf(rapid.SampledFrom([]string{
		"Promise.race([%s, %s])",
		"Promise.any([%s, %s])",
		"parallel([() => %s, () => %s])",
		"pipeline([1, 2], () => %s, async (first) => [first, await %s])",
		"(async () => [await %s, await %s])()",
		"%s.catch(() => %s)",
		"Promise.race([step(false), step(false)]).then((n) => n %% 2 ? %s : %s)",
	}).Draw(t, "form"), a, b)
}

func TestReplayGivesWhatAnUnbrokenRunGives(t *testing.T) {
	// The seed is fixed unless -rapid.seed names another.
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		source := scriptHead + expression(t, rapid.IntRange(1, 2).Draw(t, "depth")) + scriptTail
		order := rapid.SliceOfN(rapid.IntRange(0, 100), 8, 8).Draw(t, "order")
		crashes := rapid.SliceOfNDistinct(rapid.IntRange(0, 8), 1, 3, rapid.ID).Draw(t, "crashes")

		want, got := play(t, source, order, nil), play(t, source, order, crashes)
		if got != want {
			t.Fatalf("%s\nwith crashes:\n%s\nwithout:\n%s", source, got, want)
		}
	})
}

// play runs a script, ending its calls one at a time in the given order, and crashes
// after the given numbers of them. It returns the run's log and result.
func play(t *rapid.T, source string, order, crashes []int) string {
	dir, err := os.MkdirTemp("", "meshd-replay-")
	must(t, err)
	defer os.RemoveAll(dir)
	w := &work{gates: map[int]chan struct{}{}, heard: map[int]bool{}}
	node := boot(t, dir, source, w)
	defer func() { node.crash() }()
	run, err := node.Start(t.Context(), call.Request{Tool: "main", Args: []byte("{}")})
	must(t, err)

	var log []string
	var open []int
	for ended := 0; ; ended++ {
		// Each turn logs something, and its lines are committed together.
		for run.Events = nil; len(run.Events) == 0; {
			run, err = node.Watch(t.Context(), call.Ref{ID: run.ID}, run.Cursor)
			must(t, err)
		}
		for _, e := range run.Events {
			log = append(log, e.Text)
			var n int
			if _, err := fmt.Sscanf(e.Text, "made %d", &n); err == nil {
				open = append(open, n)
			} else if _, err := fmt.Sscanf(e.Text, "heard %d", &n); err == nil {
				w.finished(n)
			}
		}
		if run.Status.Ended() {
			break
		}
		if slices.Contains(crashes, ended) {
			node.crash()
			node = boot(t, dir, source, w)
		}
		i := order[ended%len(order)] % len(open)
		close(w.gate(open[i]))
		open = slices.Delete(open, i, i+1)
	}
	if run.Status != call.Completed || w.repeated.Load() {
		t.Fatalf("the run is %s (%v); a finished step was repeated: %v", run.Status, run.Error, w.repeated.Load())
	}
	return strings.Join(log, "\n") + "\n" + string(run.Result)
}

// work is the tool that generated scripts call. A call ends when its gate is closed.
type work struct {
	mu       sync.Mutex
	gates    map[int]chan struct{}
	heard    map[int]bool
	repeated atomic.Bool
}

func (w *work) gate(n int) chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.heard[n] {
		w.repeated.Store(true)
	}
	if w.gates[n] == nil {
		w.gates[n] = make(chan struct{})
	}
	return w.gates[n]
}

func (w *work) finished(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heard[n] = true
}

func (w *work) run(ctx context.Context, req call.Request, _ func(call.Event)) (call.Outcome, error) {
	var args struct {
		N     int
		Fails bool
	}
	if err := json.Unmarshal(req.Args, &args); err != nil {
		return call.Outcome{}, err
	}
	select {
	case <-w.gate(args.N):
	case <-ctx.Done():
		return call.Outcome{}, ctx.Err()
	}
	if args.Fails {
		return call.Outcome{}, errors.New("bad luck")
	}
	return call.Outcome{Result: fmt.Append(nil, args.N)}, nil
}

// A bareNode is an engine whose steps come straight back to it.
type bareNode struct {
	*Engine
	crash func()
}

func (n *bareNode) Start(ctx context.Context, req call.Request) (call.Run, error) {
	req.Path = call.Path{{Tool: req.Tool, Args: jsonvalue.Digest(req.Args)}}
	return n.Engine.Start(ctx, req)
}

func boot(t *rapid.T, dir, source string, w *work) *bareNode {
	main, err := newWorkflow("main.js", source)
	must(t, err)
	tool, err := NewFunc(Func{Tool: call.Tool{Address: "work"}, Run: w.run, Repeatable: true})
	must(t, err)
	db, err := store.Open(t.Context(), dir)
	must(t, err)

	cfg, err := (&configs.Config{Name: "n", Scripts: configs.Scripts{TurnTimeout: time.Hour}}).Resolve()
	must(t, err)

	n := new(bareNode)
	n.Engine, err = New(Config{
		Store: db, Clock: clockwork.NewRealClock(), Logger: slog.New(slog.DiscardHandler), Tools: []*Tool{main, tool},
		Steps: n, WakeParent: func(id string) { n.Wake(id) },
		Node: cfg,
	})
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	n.crash = sync.OnceFunc(func() {
		must(t, db.Close()) // first, so that the engine gets to store nothing more
		stop()
		running.Wait()
	})
	return n
}

func must(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
