package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshd/meshd/call"
)

func read(t *testing.T, content string, limit int) ([]byte, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path, limit)
}

func TestTheEncodingChangesNeitherTheTextNorTheLimit(t *testing.T) {
	for _, tt := range []struct{ name, content, want string }{
		{"UTF-8", "é\n", "é\n"},
		{"CRLF", "\r\n\r\n\r\n", "\n\n\n"},
		{"byte order mark", "\ufeffé\r\n", "é\n"},
		{"UTF-16, little end first", "\xff\xfe\xe9\x00\r\x00\n\x00", "é\n"},
		{"UTF-16, big end first", "\xfe\xff\x00\xe9\x00\n", "é\n"},
		{"shorter than a mark", "a", "a"},
		{"Latin-1 is left for the caller to report", "caf\xe9\n", "caf\xe9\n"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got, err := read(t, tt.content, len(tt.want)); err != nil || string(got) != tt.want {
				t.Errorf("Read = %q, %v; want %q", got, err, tt.want)
			}
			if _, err := read(t, tt.content, len(tt.want)-1); err == nil || call.AsError(err).Code != call.TooLarge {
				t.Errorf("one byte past the limit: error = %v, want TOO_LARGE", err)
			}
		})
	}
}

func TestALongFileIsRefusedAndNotCut(t *testing.T) {
	if got, err := read(t, strings.Repeat("\r\n", 100), 10); err == nil || call.AsError(err).Code != call.TooLarge {
		t.Errorf("Read = %q, %v; want TOO_LARGE", got, err)
	}
}

func TestAMissingFileIsErrNotExist(t *testing.T) {
	if _, err := Read(filepath.Join(t.TempDir(), "absent"), 10); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error = %v, want fs.ErrNotExist", err)
	}
}
