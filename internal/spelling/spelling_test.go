package spelling

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	known := []string{"name", "key", "keys", "maxHops", "idempotencyRetention"}
	for _, tt := range []struct{ name, word, want string }{
		{"swapped letters", "naem", "name"},
		{"another case", "MAXHOPS", "maxHops"},
		{"the closest wins", "keyss", "keys"},
		{"the first wins a tie", "keyz", "key"},
		{"a long word may have more slips", "idempotence_retain", "idempotencyRetention"},
		{"a short word may not", "nope1", ""},
		{"a huge word is not compared", strings.Repeat("name", maxWord), ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got, ok := Nearest(tt.word, known); got != tt.want || ok != (tt.want != "") {
				t.Errorf("Nearest = %q, %t; want %q", got, ok, tt.want)
			}
		})
	}
}
