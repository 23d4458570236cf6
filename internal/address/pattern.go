package address

import (
	"errors"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// literal escapes what doublestar treats as special and meshd does not.
var literal = strings.NewReplacer(`\`, `\\`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// Match reports whether patterns select addr: one of them matches it and none
// that starts with ! does. In a pattern, * stands for any text within one
// segment and ** for any number of segments. An operator tool is selected only
// by a pattern that spells out [Reserved].
func Match(patterns []string, addr string) bool {
	selected := false
	for _, p := range patterns {
		p, exclude := strings.CutPrefix(p, "!")
		if !doublestar.MatchUnvalidated(literal.Replace(p), addr) {
			continue
		}
		if exclude {
			return false
		}
		selected = selected || IsReserved(p) || !IsReserved(addr)
	}
	return selected
}

// CheckPattern reports why p is not a pattern.
func CheckPattern(p string) error {
	p = strings.TrimPrefix(p, "!")
	for segment := range strings.SplitSeq(p, "/") {
		if segment != "**" && strings.Contains(segment, "**") {
			return errors.New("** stands alone between slashes; within a name, use *")
		}
	}
	return Check(strings.ReplaceAll(p, "*", "x"))
}
