package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/meshd/meshd/mesh"
)

func (c *cli) key() *cobra.Command {
	return &cobra.Command{
		Use:   "key",
		Short: "Print this node's public key, creating the pair if needed",
		Args:  cobra.NoArgs,
		RunE: c.action(func(context.Context, []string) error {
			cfg, err := c.loadOffline()
			if err != nil {
				return err
			}
			key, err := mesh.Key(cfg)
			if err != nil {
				return err
			}
			if c.json {
				return printJSON(c, map[string]string{"name": cfg.Name, "key": key})
			}
			c.printf("%s", key)
			return nil
		}),
	}
}
