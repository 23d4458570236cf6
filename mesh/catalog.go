package mesh

import (
	"slices"
	"strings"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/engine"
	"github.com/meshd/meshd/internal/address"
)

// A catalog is the tools of each door at one moment, sorted by address. It is
// immutable, so a change is a swap.
type catalog struct {
	byDoor map[door][]call.Tool
}

func newCatalog(cfg *configs.Config, local []*engine.Tool, remote []call.Tool) *catalog {
	all := slices.Clone(remote)
	for _, t := range local {
		all = append(all, t.Tool)
	}
	slices.SortFunc(all, func(a, b call.Tool) int { return strings.Compare(a.Address, b.Address) })

	c := &catalog{byDoor: map[door][]call.Tool{programDoor: all}}
	for d, patterns := range exposed(cfg) {
		c.byDoor[d] = slices.DeleteFunc(slices.Clone(all), func(t call.Tool) bool { return !address.Match(patterns, t.Address) })
	}
	return c
}

func (n *Node) gatherCatalog() *catalog {
	var remote []call.Tool
	for name := range n.cfg.Peers {
		remote = append(remote, n.bus.Peer(name).Tools()...)
	}
	return newCatalog(n.cfg, n.local, remote)
}

// toolsChanged takes in a peer's new offer. The bus calls it from one goroutine.
func (n *Node) toolsChanged() {
	n.catalog.Store(n.gatherCatalog())
	n.bus.Announce()
	if n.server != nil {
		n.server.ToolsChanged()
	}
}
