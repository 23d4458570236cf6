// Package scaffold is what `meshd init` writes: a node that works, and what an editor
// needs to complete a workflow's globals.
package scaffold

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/meshd/meshd/engine"
)

//go:embed template
var template embed.FS

const declarations = "meshd.d.ts"

// Write writes the files into a folder, and returns their paths. If one exists already,
// it writes none, and the error is a [*fs.PathError] for [fs.ErrExist].
func Write(dir string) (written []string, err error) {
	for _, name := range []string{"meshd.yaml", "workflows/hello.js", "workflows/tsconfig.json", declarations} {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if _, err := os.Lstat(path); err == nil {
			return nil, &fs.PathError{Op: "write", Path: path, Err: fs.ErrExist}
		}
		written = append(written, path)
	}
	files, err := fs.Sub(template, "template")
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return nil, err
	}
	return written, os.WriteFile(filepath.Join(dir, declarations), []byte(engine.Declarations()), 0o666)
}
