//go:build unix

package integration

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/hinshun/vt10x"
)

// A console is a command on a real pty, and a terminal emulator that shows its output.
type console struct {
	t      *testing.T
	cmd    *exec.Cmd
	keys   *os.File
	screen vt10x.Terminal
	closed <-chan error
}

func (s shell) console(columns, rows int, args ...string) *console {
	c := &console{t: s.t, cmd: s.command(args...), screen: vt10x.New(vt10x.WithSize(columns, rows))}
	var err error
	c.keys, err = pty.StartWithAttrs(c.cmd, &pty.Winsize{Cols: uint16(columns), Rows: uint16(rows)}, &syscall.SysProcAttr{Setsid: true, Setctty: true})
	check(s.t, err)
	s.t.Cleanup(func() { c.keys.Close() })
	c.closed = background(func() error {
		for output := bufio.NewReader(c.keys); ; {
			if err := c.screen.Parse(output); err != nil {
				return err
			}
		}
	})
	return c
}

var trailingSpace = regexp.MustCompile(`(?m) +$`)

func (c *console) text() string {
	return strings.TrimRight(trailingSpace.ReplaceAllString(c.screen.String(), ""), "\n")
}

// await waits until the screen matches a pattern, and returns the match.
func (c *console) await(pattern string) string {
	c.t.Helper()
	re, ctx := regexp.MustCompile(pattern), testContext(c.t)
	for tick := time.Tick(10 * time.Millisecond); ; {
		if match := re.FindString(c.text()); match != "" {
			return match
		}
		select {
		case <-tick:
		case <-ctx.Done():
			c.t.Fatalf("the screen never matched %q:\n%s", pattern, c.text())
		}
	}
}

func (c *console) press(keys string) {
	_, err := c.keys.WriteString(keys)
	check(c.t, err)
}

// exit waits for the command to end with a status, and returns what it leaves on the screen.
func (c *console) exit(status int) string {
	c.t.Helper()
	_ = receive(c.t, "the command to end", c.closed) // Linux ends a pty with an error
	_ = c.cmd.Wait()                                 // it reports the status
	if got := c.cmd.ProcessState.ExitCode(); got != status {
		c.t.Fatalf("exit status %d, want %d:\n%s", got, status, c.text())
	}
	return c.text()
}

func TestTerminalAsksEachKindOfQuestion(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("ask.js", workflow("ask", `
		log("still here");
		phase("Ask \u001b[2J");
		return [
			await checkpoint("Sure?\u001b]0;title\u0007", { default: true }),
			await checkpoint("Where?", { kind: "select", choices: ["eu", "us"] }),
			await checkpoint("Ticket?", { kind: "input", ask: "operator" }),
			await checkpoint("Limits?", { schema: { type: "object", required: ["max"] } }),
		].map((answer) => JSON.stringify(answer)).join(" ");`))
	term := sh.console(100, 50, "run", "ask.js")
	for _, step := range [][2]string{
		{`Sure\?.*\n.*\n  yes or no>$`, "\r"}, // Enter alone approves nothing
		{`nothing is no answer.*\n  yes or no>$`, "n\r"},
		{`2\. us\n  choice or number>$`, "mars\r"},
		{`one of \["eu" "us"\]\n  choice or number>$`, "2\r"},
		{`text>$`, "42\r"},
		{`JSON>$`, "{}\r"},
		{`missing property 'max'\n  JSON>$`, "{\"max\": 3}\r"},
	} {
		term.await(step[0])
		term.press(step[1])
	}
	wantInOrder(t, term.exit(0), "still here", "4/4\n", "completed after", `"false \"us\" \"42\" {\"max\":3}"`)
	if title := term.screen.Title(); title != "" {
		t.Errorf("a question has set the terminal's title to %q", title)
	}
}

func TestTerminalShowsProgressInPlace(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("work.js", workflow("work", `
		log("beginning");
		phase("Build");
		await sleep(1);
		phase("A phase whose title is far too long for a terminal this narrow");
		await parallel(Array.from({ length: 30 }, (_, i) => () => sleep(i < 28 ? 1 : 1e9)));`))
	term := sh.console(50, 12, "run", "work.js")
	first := term.await(`running for \S+, 29/31 steps done`)
	eventually(t, "the time moves on", func() bool { return !strings.Contains(term.text(), first) })
	screen := term.await(`(?s)^run .*steps done$`) // so nothing has scrolled away
	wantInOrder(t, screen, "beginning\n", "Build  1/1\n", "A phase whose title", "…\n", "  running ", "  running ", "running for")
	if strings.Count(screen, "steps done") != 1 {
		t.Errorf("a frame was left behind:\n%s", screen)
	}

	term.press("\x03")
	id := startedRun(t, screen)
	wantParts(t, strings.ReplaceAll(term.exit(1), "\n", ""), "has stopped", id)
	sh.meshd("runs", "show", id).want(t, 0, "status  running")
}

func TestTerminalLeavesAQuestionForLater(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("ask.js", workflow("ask", `return await checkpoint("Sure?", { default: false });`))
	term := sh.console(120, 24, "run", "ask.js")
	term.await(`yes or no>$`)
	term.press("\x04")
	id := startedRun(t, term.exit(3))

	term = sh.console(120, 24, "run", "--resume", id)
	term.await(`yes or no>$`)
	term.press("yes\r")
	if screen := term.exit(0); !strings.HasSuffix(screen, "\ntrue") {
		t.Errorf("the result is not true:\n%s", screen)
	}
}

func TestTerminalTakesNoLateAnswerForTheNextQuestion(t *testing.T) {
	n := newCluster(t).node("n", "")
	start(n)
	sh := newShell(t)
	sh.dir = n.dir
	sh.write("ask.js", workflow("ask", `return [await checkpoint("Tea?"), await checkpoint("Delete all?")].join();`))
	term := sh.console(120, 24, "run", "ask.js")
	term.await(`yes or no>$`)
	term.press("yes")
	id := startedRun(t, term.await(`(?s)^.*> yes$`))

	sh.meshd("runs", "answer", id, "no").want(t, 3, "Delete all?")
	term.await(`no longer waits(?s).*Delete all.*yes or no>$`)
	term.press("\r")
	term.await(`nothing is no answer`)
	term.press("no\r")
	wantParts(t, term.exit(0), `"false,false"`)
}

func TestTerminalTakesNoAnswerThatWasTypedAhead(t *testing.T) {
	sh := newShell(t)
	sh.write("ask.js", workflow("ask", `return [await checkpoint("Tea?"), await checkpoint("Delete all?")].join();`))
	term := sh.console(120, 24, "run", "ask.js")
	term.await(`yes or no>$`)
	term.press("yes\ryes\r")
	term.await(`Delete all(?s).*yes or no>$`)
	term.press("no\r")
	wantParts(t, term.exit(0), `"true,false"`)
}
