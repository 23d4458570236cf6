package mesh_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/meshd/meshd/call"
)

// questions follows a run until it asks just these, and returns their ids in order.
func (s *site) questions(run call.Run, texts ...string) (ids []string) {
	s.t.Helper()
	run, err := s.Watch(s.t.Context(), call.Ref{ID: run.ID}, 0)
	check(s.t, err)
	run, err = call.Follow(s.t.Context(), s, call.Caller{}, run, func(r call.Run) bool {
		ids = nil
		for _, text := range texts {
			for _, p := range r.Pending {
				if p.Text == text {
					ids = append(ids, p.ID)
				}
			}
		}
		return len(ids) != len(texts) || len(r.Pending) != len(texts)
	})
	check(s.t, err)
	if run.Status.Ended() {
		s.t.Fatalf("the run is %s (%s %v), want it to ask %q", run.Status, run.Result, run.Error, texts)
	}
	return ids
}

func (s *site) agree(run call.Run, pause string) {
	s.t.Helper()
	check(s.t, s.Answer(s.t.Context(), call.Ref{ID: run.ID}, call.Answer{Pause: pause, Value: []byte("true")}))
}

// awaitSole follows the one run that a tool must have.
func (s *site) awaitSole(tool string, status call.Status) {
	s.t.Helper()
	page, err := s.List(s.t.Context(), call.Query{}) // of every caller
	check(s.t, err)
	runs := slices.DeleteFunc(page.Runs, func(r call.Run) bool { return r.Tool != tool })
	if len(runs) != 1 {
		s.t.Fatalf("%s has %d runs, want 1", tool, len(runs))
	}
	s.await(runs[0], status)
}

// racing returns a script whose branch fast wins, while the other waits for its second
// call of a peer. It then pauses, so that it is not the run's end that cancels the call.
func racing(fast, peer string) string {
	return `
		const { verdicts } = await quorum({
			fast: () => ` + fast + `,
			slow: async () => { await call("` + peer + `/count"); return call("` + peer + `/slow") },
		});
		await checkpoint("after");
		return verdicts;`
}

const fastWon = `{"fast":"accepted","slow":"surplus"}`

func TestSurplusBranchIsAbortedOnItsPeer(t *testing.T) {
	working := make(chan struct{})
	a := newSite(t, map[string]string{"job": racing(`call("fast")`, "b")},
		function("fast", func(ctx context.Context, _ call.Request) (string, error) {
			select {
			case <-working:
			case <-ctx.Done():
			}
			return "1", ctx.Err()
		}))
	b := newSite(t, map[string]string{"slow": `return call("work");`}, counter("count"),
		function("work", func(ctx context.Context, _ call.Request) (string, error) {
			close(working)
			<-ctx.Done()
			return "", ctx.Err()
		}))
	link(t, a, b)
	b.open()

	run := a.start(request("job", ""))
	after := a.questions(run, "after")[0]
	b.awaitSole("slow", call.Aborted)
	b.awaitSole("work", call.Aborted)
	a.agree(run, after)
	a.wantResult(run, fastWon)
}

func TestQuorumClosesAndStaysClosedAcrossReplays(t *testing.T) {
	a := newSite(t, map[string]string{"slow": `return checkpoint("slow");`}, counter("count"))
	b := newSite(t, map[string]string{"job": racing(`checkpoint("fast")`, "a")})
	b.cfg.Mesh.SigningKey = filepath.Join(t.TempDir(), "key") // which a crash leaves in place
	link(t, a, b)
	run := b.open().start(request("job", ""))
	open := b.questions(run, "fast", "slow")

	b.crash() // the replay must find again which branch began the call of slow
	b.agree(run, open[0])
	after := b.questions(run, "after")[0]
	a.awaitSole("slow", call.Aborted)

	b.crash() // and this one must not take the dropped call up again
	wantCode(t, b.Answer(t.Context(), call.Ref{ID: run.ID}, call.Answer{Pause: open[1], Value: []byte("true")}), call.NotFound)
	b.agree(run, after)
	b.wantResult(run, fastWon)
	a.awaitSole("slow", call.Aborted)
	a.awaitSole("count", call.Completed)
}

func TestSurplusBranchIsAbortedOnceItsPeerIsBack(t *testing.T) {
	a := newSite(t, map[string]string{"job": racing(`checkpoint("fast")`, "b")})
	b := newSite(t, map[string]string{"slow": `return checkpoint("slow");`}, counter("count"))
	link(t, a, b)
	b.open()
	run := a.start(request("job", ""))
	fast := a.questions(run, "fast", "slow")[0]

	check(t, b.Close())
	a.agree(run, fast)
	a.agree(run, a.questions(run, "after")[0])
	a.wantResult(run, fastWon)
	b.open().awaitSole("slow", call.Aborted)
}

func TestQuorumDeadlineOutlivesItsNode(t *testing.T) {
	clock := clockwork.NewFakeClock()
	s := newSite(t, map[string]string{
		"child": `return checkpoint("best");`,
		"job": `
			const { group, verdicts } = await quorum(
				{ best: () => workflow("child"), good: () => checkpoint("good"), other: () => checkpoint("other") },
				{ groups: [{ of: ["best"], priority: 1 }, { of: ["good"], priority: 2 }], deadlineMs: 3_600_000 });
			await checkpoint("after");
			return [group, verdicts];`,
	})
	s.opts.Clock = clock
	run := s.open().start(request("job", ""))
	s.agree(run, s.questions(run, "good", "best", "other")[0])
	s.questions(run, "best", "other")

	check(t, s.Close())
	clock.Advance(time.Hour)
	after := s.open().questions(run, "after")[0]
	s.awaitSole("child", call.Aborted)
	s.agree(run, after)
	s.wantResult(run, `[1,{"best":"surplus","good":"accepted","other":"surplus"}]`)
}

func TestMissedQuorumUndoesWhatItsBranchesDid(t *testing.T) {
	s := newSite(t, map[string]string{"job": `
		await quorum({
			judged: () => checkpoint("judged"),
			slow: async () => { await call("book", {}, { undo: () => call("unbook") }); return checkpoint("slow") },
		}, { min: 2, acceptedBy: () => false });`,
	}, counter("book"), counter("unbook")).open()
	run := s.start(request("job", ""))
	s.agree(run, s.questions(run, "judged", "slow")[0])

	failure := s.await(run, call.Failed).Error
	if failure.Code != call.QuorumNotReached || !strings.HasSuffix(failure.Message, "(judged: rejected, slow: surplus)") {
		t.Errorf("the error is %v, want %s with the verdicts", failure, call.QuorumNotReached)
	}
	s.awaitSole("unbook", call.Completed)
}

func TestOddButLegalQuorums(t *testing.T) {
	for options, want := range map[string]string{
		`{ acceptedBy: [(n) => ({ ok: n === 2 })] }`:    `["b"]`,
		`{ min: 0, max: 1, acceptedBy: [() => false] }`: `[]`,
		`{ min: 2, deadlineMs: Infinity }`:              `["a","b"]`,
	} {
		s := newSite(t, map[string]string{"job": `return (await quorum({ a: () => 1, b: () => 2 }, ` + options + `)).answers.map((a) => a.name);`})
		s.open().want(request("job", ""), want)
	}
}
