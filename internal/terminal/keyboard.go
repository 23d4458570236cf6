package terminal

import (
	"bufio"
	"os"
	"strings"
)

// A Keyboard reads lines from a terminal, and only when one is wanted: a process in
// the background is stopped if it reads. It is not safe for concurrent use.
type Keyboard struct {
	file   *os.File
	reader *bufio.Reader
	read   chan Line // of the read that is under way, or nil
}

// A Line is what was typed up to Enter.
type Line struct {
	Text string
	EOF  bool // the input ended instead
}

// NewKeyboard returns the keyboard of a terminal.
func NewKeyboard(f *os.File) *Keyboard {
	return &Keyboard{file: f, reader: bufio.NewReader(f)}
}

// Next returns a channel that gives the next line. It is the same channel until
// [Keyboard.Taken] is called, because a read cannot be called off.
func (k *Keyboard) Next() <-chan Line {
	if k.read == nil {
		read := make(chan Line, 1)
		k.read = read
		go func() {
			text, err := k.reader.ReadString('\n')
			read <- Line{Text: strings.TrimSpace(text), EOF: err != nil}
		}()
	}
	return k.read
}

// Taken says that a line has been received from [Keyboard.Next].
func (k *Keyboard) Taken() { k.read = nil }

// Discard forgets all that has been typed and not taken, even part of a line.
func (k *Keyboard) Discard() {
	discardInput(k.file)
	select {
	case <-k.read:
		k.Taken()
	default:
	}
}
