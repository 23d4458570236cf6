package address

import (
	"strings"
	"testing"
)

func TestSyntax(t *testing.T) {
	for _, tt := range []struct {
		name      string
		check     func(string) error
		good, bad []string
	}{
		{
			"name", CheckName,
			[]string{"a", "Billing-eu_2", strings.Repeat("a", 63)},
			[]string{"", "2a", "-a", "a.b", "a/b", "a b", "a*", "a>", "a\n", "é", OwnPrefix + "a", strings.Repeat("a", 64)},
		},
		{
			"address", Check,
			[]string{"refund", "a/b/c", "files/read.file", "café crème", "a!", strings.Repeat("a", maxLen)},
			[]string{"", "/a", "a/", "a//b", "a/../b", ".", "a*", "!a", "a\n", "\xff", strings.Repeat("a", maxLen+1)},
		},
		{
			"pattern", CheckPattern,
			[]string{"refund", "*", "**", "a/*/c", "**/read_*", "!a/**"},
			[]string{"", "!", "!!a", "a**", "***", "a/", "a//*"},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			for _, s := range tt.good {
				if err := tt.check(s); err != nil {
					t.Errorf("%q was refused: %v", s, err)
				}
			}
			for _, s := range tt.bad {
				if tt.check(s) == nil {
					t.Errorf("%q was accepted", s)
				}
			}
		})
	}
}

func TestMatch(t *testing.T) {
	for _, tt := range []struct{ name, patterns, selects, skips string }{
		{"no pattern selects nothing", "", "", "a"},
		{"a name selects itself", "a", "a", "A ab a/b b/a"},
		{"a star is one segment", "*", "a", "a/b"},
		{"a star may be part of a segment", "a/read_*", "a/read_file", "a/write a/read_x/y"},
		{"two stars are any number of segments", "**/c", "c a/c a/b/c", "a/cc"},
		{"an exclusion wins wherever it stands", "!a/b ** !c", "a a/c", "a/b c"},
		{"an exclusion alone selects nothing", "!a", "", "a b"},
		{"other symbols are themselves", `a? [b] {c,d} e\f`, `a? [b] {c,d} e\f`, "ax b c ef"},
		{"wildcards pass over operator tools", "** */* mesh*/*", "meshdx/a", "meshd/describe a/meshd/describe"},
		{"operator tools are selected by name", "meshd/* */meshd/inspect", "meshd/describe a/meshd/inspect", "a/meshd/describe"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			for want, addresses := range map[bool]string{true: tt.selects, false: tt.skips} {
				for addr := range strings.FieldsSeq(addresses) {
					if got := Match(strings.Fields(tt.patterns), addr); got != want {
						t.Errorf("Match(%q, %q) = %t, want %t", tt.patterns, addr, got, want)
					}
				}
			}
		})
	}
}

func TestBareID(t *testing.T) {
	for _, id := range []string{"01k", "billing.01k", "billing.ledger.01k"} {
		if got := BareID(id); got != "01k" {
			t.Errorf("BareID(%q) = %q, want 01k", id, got)
		}
	}
}
