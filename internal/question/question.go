// Package question puts a run's questions to a person, and turns what they write into
// answers. Whether an answer will do is for the node that asks to say.
package question

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/jsonvalue"
)

// Describe returns a question, and below it its kind, who may answer and until when,
// and its choices or its schema.
func Describe(p call.Pause) string {
	text, terms := p.Text, []string{string(p.Kind)}
	if p.Tool != "" {
		text = "[" + p.Tool + "] " + text
	}
	if p.Ask == call.AskOperator {
		terms = append(terms, "for an operator of the node that asks")
	}
	if !p.ExpiresAt.IsZero() {
		terms = append(terms, "until "+p.ExpiresAt.Local().Format(time.DateTime))
		if p.Default != nil {
			terms = append(terms, "then "+string(p.Default))
		}
	}
	lines := []string{text, "(" + strings.Join(terms, ", ") + ")"}
	for i, choice := range p.Choices {
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, choice))
	}
	if p.Schema != nil {
		lines = append(lines, "schema: "+string(p.Schema))
	}
	return strings.Join(lines, "\n  ")
}

// Prompt says in a word or two what to type.
func Prompt(p call.Pause) string {
	switch {
	case p.Kind == call.Confirm:
		return "yes or no"
	case p.Kind == call.Select:
		return "choice or number"
	case p.Kind == call.Settle:
		return "retry, fail or JSON"
	case p.Schema != nil:
		return "JSON"
	}
	return "text"
}

// Examples returns answers as [FromWord] takes them: all that there are, or else one
// that shows the form.
func Examples(p call.Pause) []string {
	switch {
	case p.Kind == call.Confirm:
		return []string{"yes", "no"}
	case p.Kind == call.Select:
		words := slices.Clone(p.Choices)
		for i, word := range words {
			// Not one that would be read as a flag or a file, or that is hard to paste.
			if quoted := string(quote(word)); word == "" || strings.ContainsAny(word[:1], "-@") || quoted != `"`+word+`"` {
				words[i] = quoted
			}
		}
		return words
	case p.Kind == call.Settle:
		return []string{`{"outcome": "happened", "result": null}`, "retry", "fail"}
	case p.Schema != nil:
		return []string{"JSON"}
	}
	return []string{"TEXT"}
}

func quote(text string) json.RawMessage {
	value, _ := jsonvalue.Marshal(text) // any string has a JSON form
	return value
}
