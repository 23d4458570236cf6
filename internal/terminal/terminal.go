// Package terminal is the little that meshd needs of a terminal: lines that are
// redrawn in place, and lines that are typed. It never changes the terminal's modes, so
// even a killed process leaves nothing to restore.
package terminal

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Is reports whether f is a terminal.
func Is(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Inert keeps text from a script or a peer from steering the terminal, or from
// reading in another order than it was written.
func Inert(text string) string {
	return strings.Map(func(r rune) rune {
		if steers(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// InertJSON does the same for JSON without changing its value. JSON has escaped the
// older control characters already, and can hold the others only inside a string.
func InertJSON(text string) string {
	var inert strings.Builder
	for _, r := range text {
		if steers(r) {
			fmt.Fprintf(&inert, `\u%04x`, r)
		} else {
			inert.WriteRune(r)
		}
	}
	return inert.String()
}

func steers(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}
