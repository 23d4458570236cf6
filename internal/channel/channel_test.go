package channel

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
)

var ide = call.Caller{Tenant: "acme", Client: "ide", Via: []string{"front"}}

func newSet(t *testing.T, channels map[string]configs.Channel) *Set {
	t.Helper()
	for name, c := range channels {
		c.URL, c.Secret = "https://hooks.example.com/T0", []configs.Secret{"whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"}
		channels[name] = c
	}
	cfg, err := (&configs.Config{Name: "billing", Channels: channels}).Resolve()
	if err != nil {
		t.Fatal(err)
	}
	s, err := NewSet(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestWhoIsTold(t *testing.T) {
	s := newSet(t, map[string]configs.Channel{
		"all":      {},
		"ends":     {Events: []configs.Event{configs.EventEnded}},
		"failures": {Events: []configs.Event{configs.EventFailed}},
		"refunds":  {Tools: []string{"refund*", "!refund-test"}, Nested: true},
	})
	for _, c := range []struct {
		name, tool string
		status     call.Status
		asked      int
		nested     bool
		want       string
	}{
		{"two questions", "refund", call.Paused, 2, false, "all all refunds refunds"},
		{"a result", "order", call.Completed, 0, false, "all ends"},
		{"a failure", "refund-test", call.Failed, 0, false, "all ends failures"},
		{"a cancel", "order", call.Aborted, 0, false, "all ends"},
		{"a nested question", "refund", call.Paused, 1, true, "refunds"},
	} {
		var told []string
		for _, text := range s.Messages(call.Run{Tool: c.tool, Status: c.status}, ide, make([]call.Pause, c.asked), c.nested) {
			var m message
			if err := json.Unmarshal(text, &m); err != nil {
				t.Fatal(err)
			}
			told = append(told, m.Channel)
		}
		slices.Sort(told)
		if got := strings.Join(told, " "); got != c.want {
			t.Errorf("%s is told to %q, want %q", c.name, got, c.want)
		}
	}
}

func TestStoredForm(t *testing.T) {
	run := call.Run{ID: "r1", Tool: "refund", Status: call.Paused, Cursor: 7, UpdatedAt: time.Unix(0, 0).UTC(), Pending: []call.Pause{
		{ID: "p1"}, {ID: "p2", Text: "Refund <250>?", Kind: call.Confirm, Ask: call.AskOperator},
	}}
	got := newSet(t, map[string]configs.Channel{"ops": {}}).Messages(run, ide, run.Pending[1:], false)
	const want = `{"channel":"ops","event":{"type":"run.paused","timestamp":"1970-01-01T00:00:00Z","data":{"node":"billing","tenant":"acme","caller":"front/ide",` +
		`"run":{"id":"r1","tool":"refund","status":"paused","pending":[{"id":"p2","text":"Refund <250>?","kind":"confirm","ask":"operator"}],"updatedAt":"1970-01-01T00:00:00Z"}}}}`
	if len(got) != 1 || string(got[0]) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestLargePartsAreLeftOut(t *testing.T) {
	large := strings.Repeat("x", maxWhole)
	ended := events("n", call.Run{Status: call.Completed, Result: json.RawMessage(`"` + large + `"`)}, ide, nil)[0].Data
	if !ended.Truncated || ended.Run.Result != nil {
		t.Errorf("truncated is %v, with a result of %d bytes", ended.Truncated, len(ended.Run.Result))
	}

	asked := []call.Pause{{Text: "Which?", Choices: []string{large}}}
	paused := events("n", call.Run{Status: call.Paused}, ide, asked)[0].Data
	if q := paused.Run.Pending[0]; !paused.Truncated || q.Text != "Which?" || q.Choices != nil {
		t.Errorf("truncated is %v, with the text %q and %d choices", paused.Truncated, q.Text, len(q.Choices))
	}
	if asked[0].Choices == nil {
		t.Error("the run's own question has lost its choices")
	}
}
