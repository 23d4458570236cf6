package terminal

import (
	"os"

	"golang.org/x/sys/unix"
)

func discardInput(f *os.File) {
	_ = unix.IoctlSetInt(int(f.Fd()), unix.TCFLSH, unix.TCIFLUSH) // a terminal that is gone holds nothing
}
