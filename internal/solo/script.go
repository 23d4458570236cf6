package solo

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/internal/textfile"
)

// Request returns the request that runs a script file, on any node. A file that cannot
// be read is returned as [configs.Problems].
func Request(file string) (call.Request, error) {
	text, err := textfile.Read(file, call.MaxArgs) // the compiler has the tighter limit
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return call.Request{}, configs.Problems{{File: file, Message: err.Error()}}
	}
	// Not its meta.name, or to call the workflow of that name would be a loop.
	name := filepath.Base(file)
	if address.Check(name) != nil || address.IsReserved(name) {
		name = "script"
	}
	dir, err := os.Getwd()
	return call.Request{Tool: name, Script: &call.Script{File: file, Text: string(text), Dir: dir}}, err
}
