package question

import (
	"encoding/json"
	"testing"

	"github.com/meshd/meshd/call"
)

func TestAnswers(t *testing.T) {
	confirm, input := call.Pause{Kind: call.Confirm}, call.Pause{Kind: call.Input}
	choose := call.Pause{Kind: call.Select, Choices: []string{"eu", "1", "true"}}
	form := call.Pause{Kind: call.Input, Schema: json.RawMessage(`{}`)}
	const refused = ""
	for _, c := range []struct {
		pause            call.Pause
		text, word, line string
	}{
		{confirm, "YES", "true", "true"},
		{confirm, "n", "false", "false"},
		{confirm, "false", "false", "false"},
		{confirm, "sure", refused, refused},
		{confirm, "", refused, refused},
		{call.Pause{Kind: call.Input, Schema: json.RawMessage(`{"type": "boolean"}`)}, "yes", "true", "true"},
		{input, "yes", `"yes"`, `"yes"`},
		{input, "42", "42", `"42"`},
		{input, `""`, `""`, `""`},
		{input, "", refused, refused},
		{choose, "eu", `"eu"`, `"eu"`},
		{choose, `"eu"`, `"eu"`, `"eu"`},
		{choose, "1", `"1"`, `"1"`},
		{choose, "3", "3", `"true"`},
		{choose, "4", "4", "4"},
		{form, `{"a": 1}`, `{"a": 1}`, `{"a": 1}`},
		{form, `{a: 1}`, refused, refused},
		{form, "plain", `"plain"`, `"plain"`},
		{call.Pause{Kind: call.Settle}, "retry", `{"outcome": "retry"}`, `{"outcome": "retry"}`},
		{call.Pause{Kind: call.Settle}, "yes", refused, refused},
		{call.Pause{}, "yes", "true", "true"},
	} {
		if got, err := FromWord(c.pause, c.text); string(got) != c.word || (err != nil) != (c.word == refused) {
			t.Errorf("the word %q for a %s gave %s, %v; want %s", c.text, c.pause.Kind, got, err, c.word)
		}
		if got, err := FromLine(c.pause, c.text); string(got) != c.line || (err != nil) != (c.line == refused) {
			t.Errorf("the line %q for a %s gave %s, %v; want %s", c.text, c.pause.Kind, got, err, c.line)
		}
	}
}

func TestEachExampleGivesItsChoice(t *testing.T) {
	p := call.Pause{Kind: call.Select, Choices: []string{"a b", "", "-1", "--json", "@me", "null", "two\nlines", `say "hi"`}}
	for i, word := range Examples(p) {
		if got, err := FromWord(p, word); err != nil || string(got) != string(quote(p.Choices[i])) || word[0] == '-' || word[0] == '@' {
			t.Errorf("the example for %q is %q, which gives %s, %v", p.Choices[i], word, got, err)
		}
	}
}
