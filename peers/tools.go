package peers

import (
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/internal/address"
	"github.com/meshd/meshd/internal/jsonvalue"
	"github.com/meshd/meshd/internal/store"
)

// maxSchema bounds a schema from a peer. It is as much as a script can declare.
const maxSchema = 1 << 20

// Tools returns what the peer last offered this node, even if it has been quiet
// since or this node has restarted. The caller must not change the result.
func (p *Peer) Tools() []call.Tool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tools
}

func (b *Bus) loadTools() error {
	for name, p := range b.peers {
		err := b.cfg.Store.Read().Query(`SELECT tools FROM offers WHERE peer = ?`, name).Scan(store.JSON(&p.tools))
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
	}
	return nil
}

// setTools takes in an offer. A bad tool is left out, and hides no other.
func (p *Peer) setTools(offered []call.Tool, hash string) {
	var tools []call.Tool
	for _, t := range offered {
		t.Address, t.Route = p.name+"/"+t.Address, slices.Concat([]string{p.name}, t.Route)
		if err := checkTool(t); err != nil {
			p.bus.cfg.Logger.Warn("a peer's tool is left out", "peer", p.name, "tool", t.Address, "why", err)
			continue
		}
		if !slices.Contains(t.Route, p.bus.cfg.Node.Name) {
			tools = append(tools, t)
		}
	}
	slices.SortFunc(tools, func(a, b call.Tool) int { return strings.Compare(a.Address, b.Address) })
	tools = slices.CompactFunc(tools, func(a, b call.Tool) bool { return a.Address == b.Address })

	if err := p.bus.cfg.Store.Write(func(tx *store.Tx) error {
		_, err := tx.Exec(`INSERT INTO offers (peer, tools) VALUES (?, ?) ON CONFLICT (peer) DO UPDATE SET tools = excluded.tools`, p.name, store.JSON(&tools))
		return err
	}); err != nil {
		p.bus.cfg.Logger.Error("the store failed", "err", err)
	}
	p.mu.Lock()
	p.tools, p.holds = tools, hash
	p.mu.Unlock()
	p.bus.cfg.ToolsChanged()
}

func checkTool(t call.Tool) error {
	if err := address.Check(t.Address); err != nil {
		return err
	}
	if address.IsReserved(t.Address) || !strings.HasPrefix(t.Address, strings.Join(t.Route, "/")+"/") {
		return errors.New("its address is reserved or does not follow its route")
	}
	for _, schema := range [][]byte{t.InputSchema, t.OutputSchema} {
		if schema != nil && (jsonvalue.Check("a schema", schema, maxSchema) != nil || !jsonvalue.IsObject(schema)) {
			return errors.New("a schema of it is too large or no JSON object")
		}
	}
	return nil
}
