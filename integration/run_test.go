package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/meshd/meshd/call"
)

// A shell is a user with an empty home, at work in a folder that has no config.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T) shell {
	home := t.TempDir()
	return shell{t, t.TempDir(), []string{"HOME=" + home, "USERPROFILE=" + home, "GORACE=atexit_sleep_ms=0"}}
}

func (s shell) write(name, text string) {
	check(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s shell) meshd(args ...string) output { return runMeshd(s.t, s.dir, s.env, args...) }

// command returns a meshd that is yet to be started, and that does not outlive the test.
func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testContext(s.t), meshd, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

var runLine = regexp.MustCompile(`(?m)^run (\w+)`)

// startedRun returns the id that `meshd run` has announced.
func startedRun(t *testing.T, progress string) string {
	t.Helper()
	m := runLine.FindStringSubmatch(progress)
	if m == nil {
		t.Fatalf("no run is named in:\n%s", progress)
	}
	return m[1]
}

func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing from its place in:\n%s", part, text)
		}
	}
}

func TestRunWithNoConfigAndNoTerminal(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("deploy.js", workflow("deploy", `
		phase("Plan");
		log("planning \u001b[2J\u009b\u202e");
		const region = await checkpoint("Where?", { kind: "select", choices: ["eu", "us"], default: "us" });
		phase("Ship");
		const sure = await checkpoint("Ship to " + region + "?");
		const note = await checkpoint("A note?", { kind: "input", default: "none", headless: "pause" });
		return { region, sure, note, site: args.site };`))

	first := sh.meshd("run", "deploy.js", "--args", `{"site": "\u009b2J"}`).want(t, 3)
	id := startedRun(t, first.stderr)
	wantInOrder(t, first.stderr, "phase: Plan\n", "planning", "takes its default\n", "phase: Ship\n", "paused after", "Ship to us?", "meshd runs answer "+id+" yes --pause ")
	if first.stdout != "" || strings.ContainsAny(first.stderr, "\x1b\r\u009b\u202e") {
		t.Errorf("a paused run printed %+q, want plain lines on stderr alone", []string{first.stdout, first.stderr})
	}

	check(t, os.Remove(filepath.Join(sh.dir, "deploy.js")))
	sh.meshd("runs", "list", "--status", "paused").want(t, 0, id, "deploy.js")
	pause := decode[call.Run](t, sh.meshd("run", "--resume", id, "--json").want(t, 3).stdout).Pending[0].ID
	sh.meshd("runs", "answer", id, "perhaps").want(t, 2, "yes or no")
	for range 2 { // the second time, it must not answer the next question
		sh.meshd("runs", "answer", id, "true", "--pause", pause).want(t, 3, "A note?")
	}
	sh.meshd("runs", "answer", id, "false", "--pause", pause).want(t, 1, "KEY_CONFLICT")
	sh.meshd("runs", "answer", id, "42").want(t, 1, `'"42"'`)
	result := sh.meshd("runs", "answer", id, "at last").want(t, 0).stdout
	if want := "{\n  \"region\": \"us\",\n  \"sure\": true,\n  \"note\": \"at last\",\n  \"site\": \"\\u009b2J\"\n}\n"; result != want {
		t.Errorf("the result is %q, want %q", result, want)
	}

	sh.meshd("run", "--resume", id).want(t, 0, result)
	sh.meshd("runs", "show", id).want(t, 0, "completed", `answered "at last" by `)
	if left := filesIn(t, sh.dir); len(left) > 0 {
		t.Errorf("the run has left %q in the working directory", left)
	}
}

func TestRunReportsMistakes(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("syntax.js", workflow("syntax", "const = 1;"))
	sh.write("throws.js", workflow(`throws input: { required: ["n"] }`, `throw new Error("no " + args.n);`))
	sh.write("abort.js", workflow("abort", `await checkpoint("Sure?", { default: true, headless: "abort" });`))

	sh.meshd("run").want(t, 2, "name a script")
	sh.meshd("run", "missing.js").want(t, 2, "missing.js: ")
	sh.meshd("run", "syntax.js").want(t, 2, "syntax.js:2: SyntaxError")
	sh.meshd("run", "throws.js", "--args", "{n: 1}").want(t, 2, "write JSON")
	sh.meshd("run", "throws.js").want(t, 1, "INVALID_ARGS")
	sh.meshd("run", "--resume", "nope").want(t, 1, "NOT_FOUND")
	if kept := sh.meshd("runs", "list", "--json").want(t, 0).stdout; kept != "[]\n" {
		t.Errorf("runs that never began are kept: %s", kept)
	}
	sh.meshd("run", "throws.js", "--args", `{"n": 7}`).want(t, 1, "throws.js:2: Error: no 7")
	sh.meshd("run", "abort.js").want(t, 1, "WORKFLOW_ABORTED", "on a terminal")

	saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(workflow("poem", "return `à\r\nZoé`;"))
	sh.write("mon poème (1).js", saved)
	sh.meshd("run", "mon poème (1).js").want(t, 0, `"à\nZoé"`)
}

func TestRunSaysWhenItLeavesOutSomeOfTheLog(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("chatty.js", workflow("chatty", `for (let i = 1; i <= args; i++) log("line " + i + ".");`))
	if all := sh.meshd("run", "chatty.js", "--args", "900").want(t, 0, "line 1.", "line 900.").stderr; strings.Contains(all, "left out") {
		t.Error("a whole log is said to have a gap")
	}
	some := sh.meshd("run", "chatty.js", "--args", "1500").want(t, 0).stderr
	wantInOrder(t, some, "left out", "line 1500.")
	sh.meshd("runs", "show", startedRun(t, some)).want(t, 0, "line 1.")
}

func TestRunWithNoHomeKeepsARunOnlyWhileItCanGoOn(t *testing.T) {
	t.Parallel()
	sh := shell{t: t, dir: t.TempDir()}
	sh.write("ask.js", workflow("ask", `return await checkpoint("Sure?");`))
	id := startedRun(t, sh.meshd("run", "ask.js").want(t, 3).stderr)
	sh.meshd("runs", "answer", id, "yes").want(t, 0, "true")
	wantList(t, "the files", filesIn(t, sh.dir), "ask.js")
}

func TestRunBesideAnotherAndAfterAKill(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("nap.js", workflow("nap", `log("drew " + uuid()); await sleep(args.ms); return "awake";`))
	var progress lockedBuffer
	long := sh.command("run", "nap.js", "--args", `{"ms": 1e9}`)
	long.Stderr = &progress
	check(t, long.Start())
	eventually(t, "the first run naps", func() bool { return strings.Contains(progress.String(), "drew ") })
	id := startedRun(t, progress.String())

	sh.meshd("run", "nap.js", "--args", `{"ms": 1}`).want(t, 0, "awake", "1/1 steps done")
	sh.meshd("run", "--resume", id).want(t, 1, "another meshd command is at work")

	check(t, long.Process.Kill())
	_ = long.Wait() // it reports the kill
	_, drawn, _ := strings.Cut(progress.String(), "drew ")
	sh.meshd("runs", "show", id).want(t, 0, "running", drawn)
	sh.meshd("runs", "cancel", id).want(t, 0, "is aborted")
	sh.meshd("runs", "list", "--status", "aborted").want(t, 0, id)
}

func TestRunBesideANode(t *testing.T) {
	c := newCluster(t)
	n := c.withFuncs(c.node("n", "", workflow("double", `return args * 2;`)))
	sh := newShell(t)
	sh.dir = n.dir
	sh.write("double.js", workflow("double", `const twice = await call("double", 21); await call("book", twice); return twice;`))

	// Only the serving node has the Go function.
	alone := sh.meshd("run", "double.js").want(t, 1, "n is not serving", "call double  completed", "NOT_FOUND")
	start(n)
	served := sh.meshd("run", "double.js").want(t, 0, "call book  completed")
	if served.stdout != "42\n" {
		t.Errorf("the result is %q, want 42", served.stdout)
	}
	c.world.wantEntries(t, "42")
	sh.meshd("runs", "list").want(t, 0, startedRun(t, served.stderr))
	sh.meshd("runs", "list", "--kept").want(t, 0, startedRun(t, alone.stderr))

	n.kill() // which leaves its address behind
	sh.meshd("run", "workflows/double.js", "--args", "4").want(t, 0, "8\n")
}

func TestRunResumeRetriesAFailedRunFromItsJournal(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("meshd.yaml", "name: n\nworkflows: [step.js]")
	sh.write("step.js", workflow("step", `if (args === 2) throw new Error("not yet"); return "old";`))
	sh.write("both.js", workflow("both", `return await call("step", 1) + " " + await call("step", 2);`))
	id := startedRun(t, sh.meshd("run", "both.js").want(t, 1, "not yet").stderr)

	sh.write("step.js", workflow("step", `return "new";`))
	sh.meshd("run", "--resume", id).want(t, 0, `"old new"`)
}

func TestRunSaysThatItsKeyIsTaken(t *testing.T) {
	n := newCluster(t).node("n", "", workflow(`pay key: ["id"]`, `return context.runId;`))
	start(n)
	first := decode[call.Run](t, n.cli("call", "pay", "--args", `{"id": 7}`, "--json").want(t, 0).stdout)
	n.cli("run", "workflows/pay.js", "--args", `{"id": 7}`).want(t, 0, string(first.Result), "the file is not run")
}
