package engine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/engine/internal/script"
	"github.com/meshd/meshd/internal/textfile"
)

// Declarations returns the text of meshd.d.ts, which tells editors about the
// globals of a script.
func Declarations() string { return script.Declarations() }

// LoadWorkflows compiles the scripts that a resolved config names. The error, if
// any, is [configs.Problems], and the tools that have a name are returned with it.
func LoadWorkflows(cfg *configs.Config) ([]*Tool, error) {
	var problems configs.Problems
	var files []string
	for i, path := range cfg.Workflows {
		found, err := scriptFiles(path)
		if err != nil {
			problems = append(problems, cfg.Problem("workflows."+strconv.Itoa(i), err.Error()+"; name a folder or file, relative to this one"))
		}
		files = append(files, found...)
	}
	slices.Sort(files)

	var tools []*Tool
	for _, file := range slices.Compact(files) {
		source, err := textfile.Read(file, script.MaxSize)
		if err != nil {
			problems = append(problems, configs.Problem{File: file, Message: err.Error()})
			continue
		}
		t, err := newWorkflow(file, string(source))
		if found, ok := errors.AsType[configs.Problems](err); ok {
			problems = append(problems, found...)
		}
		if t != nil {
			tools = append(tools, t)
		}
	}
	return tools, problems.Err()
}

// scriptFiles returns path if it is a file, or else the scripts in and below it.
// It passes over what editors and package managers leave there.
func scriptFiles(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	var files []string
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && isScript(name):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	return files, err
}

// isScript reports whether a file is named as a script, and not as a test or as
// declarations of types.
func isScript(name string) bool {
	name = strings.ToLower(name)
	ext := filepath.Ext(name)
	inner := filepath.Ext(strings.TrimSuffix(name, ext))
	switch ext {
	case ".js", ".mjs":
		return inner != ".test"
	case ".ts", ".mts":
		return inner != ".test" && inner != ".d"
	}
	return false
}
