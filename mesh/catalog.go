package mesh

import (
	"slices"
	"strings"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/engine"
	"github.com/meshd/meshd/expose"
	"github.com/meshd/meshd/internal/address"
)

// A catalog is the tools of each door at one moment, sorted by address. It is
// immutable, so a change is a swap.
type catalog struct {
	byDoor map[door][]call.Tool
	unfit  map[string]error // why MCP cannot serve tools that it is told to, by address
}

func newCatalog(cfg *configs.Config, local []*engine.Tool, remote []call.Tool) *catalog {
	all := slices.Clone(remote)
	for _, t := range local {
		all = append(all, t.Tool)
	}
	slices.SortFunc(all, func(a, b call.Tool) int { return strings.Compare(a.Address, b.Address) })

	c := &catalog{byDoor: map[door][]call.Tool{programDoor: all}, unfit: map[string]error{}}
	for d, patterns := range exposed(cfg) {
		c.byDoor[d] = slices.DeleteFunc(slices.Clone(all), func(t call.Tool) bool { return !address.Match(patterns, t.Address) })
	}
	c.byDoor[mcpDoor] = slices.DeleteFunc(c.byDoor[mcpDoor], func(t call.Tool) bool {
		err := expose.CheckMCP(t)
		if err != nil {
			c.unfit[t.Address] = err
		}
		return err != nil
	})
	return c
}

func (n *Node) gatherCatalog() *catalog {
	var remote []call.Tool
	for name := range n.cfg.Peers {
		remote = append(remote, n.bus.Peer(name).Tools()...)
	}
	c := newCatalog(n.cfg, n.local, remote)
	for addr, why := range c.unfit {
		n.logger.Warn("a tool is left out of MCP", "tool", addr, "why", why)
	}
	return c
}

// toolsChanged takes in a peer's new offer. The bus calls it from one goroutine.
func (n *Node) toolsChanged() {
	n.catalog.Store(n.gatherCatalog())
	n.bus.Announce()
	if n.server != nil {
		n.server.ToolsChanged()
	}
}
