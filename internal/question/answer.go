package question

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/meshd/meshd/call"
)

// FromWord returns the answer that a word of a command line stands for. JSON is taken
// as such, unless it is one of the choices. The zero Pause is a question that is no
// longer pending, and so of any kind.
func FromWord(p call.Pause, word string) (json.RawMessage, error) {
	switch {
	case slices.Contains(p.Choices, word):
		return quote(word), nil
	case json.Valid([]byte(word)):
		return json.RawMessage(word), nil
	}
	return fromText(p, word)
}

// FromLine returns the answer that a line at a prompt stands for. It differs from
// [FromWord] in that a choice may be given by its number, and that text is text even if
// it looks like JSON.
func FromLine(p call.Pause, line string) (json.RawMessage, error) {
	n, _ := strconv.Atoi(line) // zero is the number of no choice
	switch {
	case 0 < n && n <= len(p.Choices) && !slices.Contains(p.Choices, line):
		return quote(p.Choices[n-1]), nil
	case p.Kind == call.Input && p.Schema == nil && line != "" && line != `""`:
		return quote(line), nil
	}
	return FromWord(p, line)
}

func fromText(p call.Pause, text string) (json.RawMessage, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	var schema struct{ Type string }
	if json.Unmarshal(p.Schema, &schema) == nil && schema.Type == "boolean" {
		p.Kind = call.Confirm
	}
	may := func(kind call.PauseKind) bool { return p.Kind == kind || p.Kind == "" }
	switch {
	case word == "":
		return nil, errors.New(`nothing is no answer; for empty text, write ""`)
	case may(call.Confirm) && (word == "y" || word == "yes"):
		return json.RawMessage("true"), nil
	case may(call.Confirm) && (word == "n" || word == "no"):
		return json.RawMessage("false"), nil
	case may(call.Settle) && (word == "retry" || word == "fail"):
		return fmt.Appendf(nil, `{"outcome": %q}`, word), nil
	case p.Kind == call.Confirm:
		return nil, errors.New("answer yes or no")
	case p.Kind == call.Settle || p.Schema != nil && strings.ContainsAny(word[:1], `{["`):
		return nil, fmt.Errorf("that is not JSON: %w", json.Unmarshal([]byte(text), new(any)))
	}
	return quote(text), nil
}
