package terminal

import (
	"fmt"
	"os"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

const (
	eraseBelow = "\r\x1b[J"
	cursorUp   = "\r\x1b[%dA"
)

// A Screen writes lines that stay, and below them a frame that is drawn again and
// again. All its text is made [Inert]. It is not safe for concurrent use.
type Screen struct {
	file   *os.File
	live   bool
	framed bool
}

// NewScreen returns the screen of a file, which need not be a terminal.
func NewScreen(f *os.File) *Screen {
	return &Screen{file: f, live: Is(f) && os.Getenv("TERM") != "dumb"}
}

// Live reports whether the screen can draw frames.
func (s *Screen) Live() bool { return s.live }

// size leaves the last column free, since terminals differ on when it wraps.
func (s *Screen) size() (columns, rows int) {
	columns, rows, err := term.GetSize(int(s.file.Fd()))
	if err != nil || columns < 2 || rows < 1 {
		columns, rows = 80, 24 // a serial line, or a terminal that nobody has sized
	}
	return columns - 1, rows
}

// Room returns how many lines a frame may have. What scrolls out of sight could not
// be erased.
func (s *Screen) Room() int {
	_, rows := s.size()
	return rows - 1
}

// Draw replaces the frame. Its lines are cut to the width, and its first lines are
// left out if there is no room for them.
func (s *Screen) Draw(frame []string) {
	frame = frame[max(0, len(frame)-s.Room()):]
	if len(frame) == 0 {
		return
	}
	// The cursor rests on an empty line above the frame. There it is right wherever the
	// frame ends after a resize, and keys that are echoed do no harm.
	s.write("\n" + s.fit(frame) + fmt.Sprintf(cursorUp, len(frame)))
	s.framed = true
}

// Keep replaces the frame with one that stays.
func (s *Screen) Keep(frame []string) { s.write(s.fit(frame) + "\n") }

func (s *Screen) fit(frame []string) string {
	columns, _ := s.size()
	flat := strings.NewReplacer("\n", " ", "\t", " ")
	lines := make([]string, len(frame))
	for i, line := range frame {
		lines[i] = runewidth.Truncate(flat.Replace(Inert(line)), columns, "…")
	}
	return strings.Join(lines, "\n")
}

// Printf erases the frame, and writes text that stays.
func (s *Screen) Printf(format string, args ...any) { s.write(Inert(fmt.Sprintf(format, args...))) }

// write makes one call, so that the erased frame is never seen.
func (s *Screen) write(text string) {
	if s.framed {
		text, s.framed = eraseBelow+text, false
	}
	_, _ = s.file.WriteString(text) // a run does not fail for want of an audience
}
