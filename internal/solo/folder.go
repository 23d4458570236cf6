package solo

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/datadir"
)

const (
	recordFile = "run.json"
	lockFile   = "run.lock"
	// lastResort is the home of a user who has none. It lies in the working directory.
	lastResort = ".meshd-runs"

	// keepFor is how long an ended run can be looked at, and a failed one retried.
	keepFor = 7 * 24 * time.Hour
	// maxSpent bounds the disk that a script takes if it is run in a loop: a store has
	// 100 KB or more.
	maxSpent = 100
)

// A folder holds the store of one run, and a record by which to find it. It is made
// before the run has an id, so its name says nothing.
type folder struct {
	dir  string
	lock *flock.Flock

	Source Source   `json:"source"`
	Run    call.Run `json:"run"` // as it stood when last seen
	// Spent says that nothing in the store can go on.
	Spent bool `json:"spent,omitempty"`
}

// homes returns where folders are kept, best first.
func homes() (dirs []string) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		dirs = append(dirs, filepath.Join(state, "meshd", "runs"))
	}
	if user, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(user, ".local", "state", "meshd", "runs"))
	}
	if here, err := filepath.Abs(lastResort); err == nil {
		dirs = append(dirs, here)
	}
	return dirs
}

// newFolder returns a locked folder, in the first home that can be written to.
func newFolder(source Source) (*folder, error) {
	var errs []error
	for _, home := range homes() {
		dir := filepath.Join(home, rand.Text())
		err := datadir.Create(dir)
		if err == nil {
			f := &folder{dir: dir, Source: source}
			return f, f.tryLock()
		}
		errs = append(errs, err)
	}
	return nil, fmt.Errorf("%w; set XDG_STATE_HOME to a folder that you can write to", errors.Join(errs...))
}

// findFolder returns the folder of a run, locked.
func findFolder(id string) (*folder, error) {
	for _, f := range folders() {
		if f.Run.ID == id {
			return f, f.tryLock()
		}
	}
	return nil, ErrNotKept
}

// folders returns all folders, that of the newest run first. One whose record cannot be read has no run.
func folders() (found []*folder) {
	for _, home := range homes() {
		entries, _ := os.ReadDir(home) // most homes do not exist
		for _, entry := range entries {
			f := &folder{dir: filepath.Join(home, entry.Name())}
			if text, err := os.ReadFile(filepath.Join(f.dir, recordFile)); err == nil && json.Unmarshal(text, f) != nil {
				f.Run = call.Run{}
			}
			found = append(found, f)
		}
	}
	slices.SortFunc(found, func(a, b *folder) int { return strings.Compare(b.Run.ID, a.Run.ID) })
	return found
}

// Runs returns the newest runs that are kept, each as it stood when last seen. The
// empty status matches any.
func Runs(status call.Status, limit int) call.Page {
	runs := []call.Run{}
	for _, f := range folders() {
		if f.Run.ID != "" && (status == "" || status == f.Run.Status) {
			runs = append(runs, f.Run)
		}
	}
	return call.Page{Runs: runs[:min(len(runs), limit)], Total: len(runs)}
}

// sweep removes what nobody has come back for: ended runs, and the folders of commands
// that were killed before they had a run.
func sweep(now time.Time) {
	spent := 0
	for _, f := range folders() {
		// The lock file is as old as the folder, and shows that the folder is one of these.
		info, err := os.Stat(filepath.Join(f.dir, lockFile))
		if err != nil || f.Run.ID != "" && !f.Run.Status.Ended() {
			continue
		}
		if f.Spent {
			spent++
		}
		old := min(now.Sub(info.ModTime()), now.Sub(f.Run.UpdatedAt)) > keepFor
		if (old || f.Spent && spent > maxSpent) && f.tryLock() == nil {
			_ = f.remove() // the next sweep tries again
		}
	}
}

func (f *folder) tryLock() error {
	f.lock = flock.New(filepath.Join(f.dir, lockFile))
	locked, err := f.lock.TryLock()
	if err == nil && !locked {
		return call.Errorf(call.Unavailable, "another meshd command is at work on run %s; let it finish, or stop it with Ctrl-C", f.Run.ID)
	}
	return err
}

func (f *folder) unlock() { _ = f.lock.Unlock() } // the end of the process would do it too

// note durably records how the run stands.
func (f *folder) note(run call.Run) error {
	run.Result, run.Events = nil, nil
	f.Run = run
	text, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return datadir.Replace(filepath.Join(f.dir, recordFile), string(text))
}

func (f *folder) inLastResort() bool { return filepath.Base(filepath.Dir(f.dir)) == lastResort }

func (f *folder) remove() error {
	f.unlock() // some systems delete no file that is open
	err := os.RemoveAll(f.dir)
	if f.inLastResort() {
		_ = os.Remove(filepath.Dir(f.dir)) // it stays if it holds other runs
	}
	return err
}
