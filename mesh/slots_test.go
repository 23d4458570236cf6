package mesh_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
)

// crowded returns a node with one slot, and a tool "work" that holds it for a second and
// then sends its args.
func crowded(t *testing.T, scripts map[string]string) (*site, chan string) {
	done := make(chan string, 100)
	s := newSite(t, scripts, function("work", func(_ context.Context, req call.Request) (string, error) {
		time.Sleep(time.Second)
		done <- strings.Trim(string(req.Args), `"`)
		return "null", nil
	}))
	s.cfg.MaxConcurrentSteps = 1
	return s, done
}

func first(n int, from chan string) (order string) {
	for range n {
		order += <-from
	}
	return order
}

func TestTenantsShareSlotsByWeight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, done := crowded(t, map[string]string{"flood": `await parallel(Array.from({ length: 12 }, () => () => call("work", context.tenant)));`})
		s.cfg.Tenants = map[string]configs.Tenant{"h": {Weight: 3}}
		s.open()
		began := time.Now()
		for _, tenant := range []string{"l", "h"} {
			s.start(call.Request{Tool: "flood", Caller: call.Caller{Tenant: tenant}})
			synctest.Wait()
		}
		if order := first(13, done); strings.Count(order, "h") != 9 || time.Since(began) != 13*time.Second {
			t.Errorf("the steps went %s, in %v", order, time.Since(began))
		}
	})
}

func TestPriorityOrdersATenantsSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, done := crowded(t, map[string]string{
			"plain":              `await call("work", args);`,
			"soon priority: 2":   `await call("work", args);`,
			"urgent priority: 1": `await call("plain", args);`, // which takes on its caller's priority
		})
		s.open()
		for i, tool := range []string{"plain", "plain", "soon", "urgent", "soon"} {
			s.start(request(tool, fmt.Sprint(i)))
			synctest.Wait()
		}
		if order := first(5, done); order != "03241" {
			t.Errorf("the steps went %s", order)
		}
	})
}

func TestParentNeverStarvesItsChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := crowded(t, map[string]string{"top": `return call("relay");`, "bottom": `await call("work"); return "done";`})
		s.opts.Funcs = append(s.opts.Funcs, function("relay", func(ctx context.Context, _ call.Request) (string, error) {
			run, err := s.Call(ctx, request("bottom", ""))
			return string(run.Result), err
		}))
		req := request("top", "")
		req.Deadline = time.Now().Add(time.Minute)
		s.open().want(req, `"done"`)
	})
}

func TestStepThatWaitsForASlotHasDoneNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, done := crowded(t, nil)
		s.open()
		var runs []call.Run
		for i := range 3 {
			runs = append(runs, s.start(request("work", fmt.Sprint(i))))
			synctest.Wait()
		}
		check(t, s.Cancel(t.Context(), call.Ref{ID: runs[1].ID}))
		if s.await(runs[1], call.Aborted).Effects {
			t.Error("a step that was never attempted counts as an effect")
		}
		if order := first(2, done); order != "02" {
			t.Errorf("the steps went %s", order)
		}
	})
}

func TestUndoGoesFirstInTheQueueAndCanBeResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, done := crowded(t, map[string]string{
			"job":                `await call("work", "a", { undo: () => call("work", "u") }); await checkpoint("Go on?");`,
			"urgent priority: 1": `await parallel([1, 2].map(() => () => call("work", "x")));`,
		})
		for _, tc := range []struct {
			timeout time.Duration
			order   string
		}{{time.Minute, "axux"}, {100 * time.Millisecond, "axxu"}} {
			s.cfg.UndoTimeout = tc.timeout
			run := s.await(s.open().start(request("job", "")), call.Paused)
			s.start(request("urgent", ""))
			synctest.Wait()
			check(t, s.Cancel(t.Context(), call.Ref{ID: run.ID}))
			if run = s.await(run, call.Aborted); run.Effects {
				steps := s.inspect(run.ID).Steps
				time.Sleep(time.Minute)
				check(t, s.resume(call.Run{ID: steps[len(steps)-1].Run}))
			}
			if order := first(4, done); order != tc.order {
				t.Errorf("with %v for each attempt, the steps went %s", tc.timeout, order)
			}
		}
	})
}
