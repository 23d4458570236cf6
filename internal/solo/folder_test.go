package solo

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/meshd/meshd/call"
)

func TestSweepKeepsWhatCanGoOn(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"XDG_STATE_HOME", "HOME", "USERPROFILE"} {
		t.Setenv(name, t.TempDir())
	}
	now := time.Now()
	keep := func(id string, status call.Status) *folder {
		f, err := newFolder(Source{})
		if err != nil {
			t.Fatal(err)
		}
		f.Spent = status == call.Completed
		if err := f.note(call.Run{ID: id, Status: status, UpdatedAt: now}); err != nil {
			t.Fatal(err)
		}
		return f
	}
	want := func(ids ...string) {
		t.Helper()
		var got []string
		for _, f := range slices.Backward(folders()) {
			got = append(got, f.Run.ID)
		}
		if !slices.Equal(got, ids) {
			t.Errorf("the kept runs are %q, want %q", got, ids)
		}
	}

	keep("", "").unlock()
	keep("a-failed", call.Failed).unlock()
	keep("b-paused", call.Paused).unlock()
	keep("c-running", call.Running).unlock()
	defer keep("d-in-use", call.Completed).unlock()
	var completed []string
	for i := range maxSpent + 1 {
		completed = append(completed, fmt.Sprintf("e-%03d", i))
		keep(completed[i], call.Completed).unlock()
	}

	sweep(now)
	want(slices.Concat([]string{"", "a-failed", "b-paused", "c-running", "d-in-use"}, completed[1:])...)
	sweep(now.Add(keepFor + time.Hour))
	want("b-paused", "c-running", "d-in-use")
}
