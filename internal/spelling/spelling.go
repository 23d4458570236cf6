// Package spelling finds what a mistyped word was meant to be.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxWord keeps the cost of a comparison small, whatever was typed.
const maxWord = 256

// Nearest returns the first of the known words that are closest to word, if
// that is close enough to be a slip: two edits, or one for every three letters.
func Nearest(word string, known []string) (string, bool) {
	if len(word) > maxWord {
		return "", false
	}
	best, fewest := "", max(2, len(word)/3)+1
	for _, k := range known {
		if edits := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(k)); edits < fewest {
			best, fewest = k, edits
		}
	}
	return best, best != ""
}
