package mesh_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshd/meshd/call"
)

func TestWorkflowRunsSavedAndInlineChildrenAtOnce(t *testing.T) {
	s := newSite(t, map[string]string{
		"saved": `await checkpoint("saved"); return args.n + 1;`,
		"job": `
			const inline = 'export const meta = { name: "twice", description: "Doubles." }; await checkpoint("inline"); return args.n * 2';
			return parallel([() => workflow("saved", { n: 5 }), () => workflow(inline, { n: 5 })]);`,
	}).open()
	run := s.start(request("job", ""))
	open := s.questions(run, "saved", "inline")
	s.crash()
	for _, id := range open {
		s.agree(run, id)
	}
	s.wantResult(run, "[6,10]")
}

func TestMistakesInAScriptsOwnTextEndAFanOut(t *testing.T) {
	s := newSite(t, map[string]string{
		"inline":   `await parallel([() => workflow('export const meta = { name: "a", description: "b" }\nreturn )')]);`,
		"question": `await parallel([() => checkpoint("How many?", { schema: { type: "many" } })]);`,
	}).open()
	for tool, want := range map[string]string{"inline": "inline.js:2", "question": "its schema"} {
		if got := s.wantCode(request(tool, ""), call.ScriptInvalid).Error.Message; !strings.Contains(got, want) {
			t.Errorf("the error of %s is %q, want %q in it", tool, got, want)
		}
	}
}

func TestReplaySeesTheSameToolsTimeAndChance(t *testing.T) {
	s := newSite(t, map[string]string{"job": `
		const seen = JSON.stringify([await tools("site-*"), await now(), random(), uuid()]);
		log(seen);
		await checkpoint("after");
		return [JSON.parse(seen), await tools("site-*")];`,
	}, counter("site-a")).open()
	run := s.start(request("job", ""))
	after := s.questions(run, "after")[0]
	seen := s.log(run)
	if !strings.HasPrefix(seen, `[["site-a"],`) {
		t.Fatalf("the script saw %s, want site-a alone", seen)
	}

	s.opts.Funcs = append(s.opts.Funcs, counter("site-b"))
	s.crash()
	s.agree(run, after)
	s.wantResult(run, fmt.Sprintf(`[%s,["site-a","site-b"]]`, seen))
}

func TestUndoThatCatchesAFailureHasNotFailed(t *testing.T) {
	s := newSite(t, map[string]string{"job": `
		await call("book", {}, { undo: () => call("none").catch(() => call("unbook")) });
		throw new Error("no");`,
	}, counter("book"), counter("unbook")).open()
	if got, want := s.wantCode(request("job", ""), call.ScriptError).Error.Message, "job.js:4: Error: no"; got != want {
		t.Errorf("the error is %q, want %q", got, want)
	}
	s.awaitSole("unbook", call.Completed)
}

func TestTypeScriptIsLoadedPinnedAndBlamedByLine(t *testing.T) {
	s := newSite(t, nil)
	dir := s.cfg.Workflows[0]
	for name, text := range map[string]string{
		"types.d.ts":  "declare const passedOver: true",
		"job.test.ts": "passed over",
		"job.ts": `interface Order { id: number }
			export const meta: Meta = { name: "job", description: "A test." };
			type Answer = boolean;
			const sure: Answer = await checkpoint("sure");
			throw new Error(sure + " " + (args as Order).id);`,
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	run := s.open().start(request("job", `{"id": 7}`))
	sure := s.questions(run, "sure")[0]

	check(t, os.Remove(filepath.Join(dir, "job.ts")))
	s.open().agree(run, sure)
	if got, want := s.await(run, call.Failed).Error.Message, "job.ts:5: Error: true 7"; got != want {
		t.Errorf("the error is %q, want %q", got, want)
	}
}
