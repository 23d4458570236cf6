// Package script compiles workflow scripts and runs them on QuickJS, one turn at
// a time. It has no clock, store or network: a script's only inputs are its args
// and the outcomes given to it, so the same inputs in the same order give the
// same turns.
package script

import (
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"modernc.org/quickjs"

	"github.com/meshd/meshd/configs"
)

// MaxSize bounds the text of a script, which is kept for the runs pinned to it.
const MaxSize = 1 << 20

// wrapper opens the function whose body a script is.
const wrapper = `(async function () { "use strict"; `

//go:embed prelude.js
var preludeSource string

// preludeShift is how many empty lines come before the prelude. QuickJS gives
// every source the same name, so only a line's number tells, in a stack trace,
// whether it is the script's. No script has this many lines.
const preludeShift = MaxSize + 2

var preludeCode = sync.OnceValues(func() ([]byte, error) {
	return compile(strings.Repeat("\n", preludeShift) + preludeSource)
})

// A Script is a compiled workflow. It is immutable.
type Script struct {
	File string // for messages
	Meta Meta

	code     []byte
	lines    []string
	bodyLine int // of the first statement after meta
}

// Compile reads a script's meta and checks its syntax, without running it. The
// error, if any, is [configs.Problems].
func Compile(file, source string) (*Script, error) {
	s := &Script{File: file, lines: strings.Split(source, "\n")}
	if !utf8.ValidString(source) {
		return nil, configs.Problems{s.problem(firstInvalidLine(source), "this is not UTF-8 text; save the file as UTF-8")}
	}
	if rest, ok := strings.CutPrefix(source, "#!"); ok {
		source = "//" + rest
	}

	decl, err := scanMeta(source)
	if err != nil {
		return nil, configs.Problems{s.problem(err.line, err.message)}
	}
	s.bodyLine = decl.next

	// The wrapper shares its line with the script's first, and export gives way
	// to as many spaces, so QuickJS counts lines as an editor does.
	body := source[:decl.export] + "      " + source[decl.export+len("export"):]
	code, compileErr := compile(wrapper + body + "\n})")
	s.code = code

	var problems configs.Problems
	fields, metaErr := evalLiteral(decl.literal)
	s.Meta = Meta{start: decl.line, lines: decl.lines}
	if metaErr == nil {
		problems = s.readMeta(fields)
	}
	switch {
	case compileErr != nil: // a mistake in meta's JavaScript is one in the script's too
		problems = append(problems, s.syntaxProblem(source, compileErr))
	case metaErr != nil:
		problems = append(problems, s.problem(decl.line, fmt.Sprintf("meta cannot be read (%v); correct its JavaScript", metaErr)))
	}
	return s, problems.Err()
}

func compile(source string) ([]byte, error) {
	vm, err := quickjs.NewVM()
	if err != nil {
		return nil, err
	}
	defer vm.Close()
	return vm.Compile(source, quickjs.EvalGlobal)
}

func (s *Script) problem(line int, message string) configs.Problem {
	return configs.Problem{File: s.File, Line: min(max(line, 1), len(s.lines)), Message: message}
}

var firstWord = regexp.MustCompile(`^\w+`)

func (s *Script) syntaxProblem(source string, err error) configs.Problem {
	syntax, ok := errors.AsType[*quickjs.Error](err)
	if !ok {
		return s.problem(1, err.Error())
	}
	p := s.problem(syntax.LineNumber, "")
	fix := "correct the JavaScript here, or close what was opened before it"
	line := strings.TrimSpace(strings.Split(source, "\n")[p.Line-1])
	switch word := firstWord.FindString(line); {
	case word == "import":
		fix = "a workflow has no imports; reach other code with call()"
	case word == "export" && !strings.HasPrefix(line, "export const meta"):
		fix = "only meta is exported; write the steps at the top level and return the result"
	}
	p.Message = fmt.Sprintf("%s: %s; %s", syntax.Name, syntax.Message, fix)
	return p
}

func firstInvalidLine(source string) int {
	n := 1
	for line := range strings.Lines(source) {
		if !utf8.ValidString(line) {
			break
		}
		n++
	}
	return n
}
