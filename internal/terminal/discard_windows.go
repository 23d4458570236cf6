package terminal

import (
	"os"

	"golang.org/x/sys/windows"
)

func discardInput(f *os.File) {
	_ = windows.FlushConsoleInputBuffer(windows.Handle(f.Fd())) // a console that is gone holds nothing
}
