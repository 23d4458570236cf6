package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/meshd/meshd/mesh"
)

func (c *cli) serve() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the node",
		Args:  cobra.NoArgs,
		RunE: c.action(func(ctx context.Context, _ []string) error {
			cfg, err := c.load()
			if err != nil {
				return err
			}
			logger := slog.New(slog.NewTextHandler(c.stderr, nil))
			node, err := mesh.Open(context.WithoutCancel(ctx), cfg, mesh.Options{Logger: logger})
			if err != nil {
				return err
			}
			logger = logger.With("node", cfg.Name)
			logger.Info("serving", "url", node.URL(), "hub", node.HubURL())
			<-ctx.Done()
			logger.Info("stopping", "within", cfg.ShutdownTimeout)
			return node.Close()
		}),
	}
}
