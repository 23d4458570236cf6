package call

import "testing"

func TestOnlyACrossingIsAHop(t *testing.T) {
	order, refund, check := Frame{Node: "front", Tool: "order"}, Frame{Node: "billing", Tool: "refund"}, Frame{Node: "billing", Tool: "check"}
	for _, tt := range []struct {
		path Path
		text string
		hops int
	}{
		{nil, "", 0},
		{Path{order}, "front:order", 0},
		{Path{order, refund, check}, "front:order > billing:refund > billing:check", 1},
		{Path{order, refund, order}, "front:order > billing:refund > front:order", 2},
	} {
		if tt.path.String() != tt.text || tt.path.Hops() != tt.hops {
			t.Errorf("%q has %d hops, want %q with %d", tt.path, tt.path.Hops(), tt.text, tt.hops)
		}
	}
}

func TestCallerStringLeavesViaAlone(t *testing.T) {
	nodes := []string{"billing", "front", "edge"}
	if got := (Caller{Client: "ide", Via: nodes[:2]}).String(); got != "billing/front/ide" || nodes[2] != "edge" {
		t.Errorf("String = %q and left %q, want billing/front/ide and no change", got, nodes)
	}
}
