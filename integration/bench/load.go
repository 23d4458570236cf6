package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/sync/errgroup"
)

// A target is a tool that gives back its args.
type target struct {
	name, url, tool string
}

type result struct {
	rate float64
	p50  time.Duration
}

// measure has each caller make one call after another, with a connection of its own.
func measure(ctx context.Context, t target, callers int, length time.Duration) (result, error) {
	pool := &http.Transport{MaxIdleConnsPerHost: callers}
	defer pool.CloseIdleConnections()
	hosts := make([]*client.Client, callers)
	for i := range hosts {
		host, err := connect(ctx, t, pool)
		if err != nil {
			return result{}, err
		}
		defer host.Close()
		hosts[i] = host
	}

	times := make([][]time.Duration, callers)
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for i, host := range hosts {
		group.Go(func() error {
			for sent := time.Now(); sent.Sub(began) < length; sent = time.Now() {
				if err := callOnce(ctx, host, t.tool); err != nil {
					return err
				}
				times[i] = append(times[i], time.Since(sent))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return result{}, err
	}
	took, all := time.Since(began), slices.Concat(times...)
	if len(all) == 0 {
		return result{}, fmt.Errorf("no call was made in %v", length)
	}
	slices.Sort(all)
	return result{rate: float64(len(all)) / took.Seconds(), p50: all[len(all)/2]}, nil
}

// connect returns a client that has made a call, so that the target is known to work.
func connect(ctx context.Context, t target, pool http.RoundTripper) (*client.Client, error) {
	host, err := client.NewStreamableHttpClient(t.url+"/mcp", transport.WithHTTPBasicClient(&http.Client{Transport: pool, Timeout: time.Minute}))
	if err != nil {
		return nil, err
	}
	if _, err = host.Initialize(ctx, mcp.InitializeRequest{}); err == nil {
		err = callOnce(ctx, host, t.tool)
	}
	if err != nil {
		host.Close()
		return nil, err
	}
	return host, nil
}

// callOnce makes a call with a key and args of its own, and checks the result.
func callOnce(ctx context.Context, host *client.Client, tool string) error {
	key := rand.Text()
	args := `{"text":"` + key + `"}`
	reply, err := host.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{
		Name: tool, Arguments: json.RawMessage(args), Meta: &mcp.Meta{AdditionalFields: map[string]any{"meshd/key": key}},
	}})
	if err == nil && (reply.IsError || string(reply.RawStructuredContent) != args) {
		err = fmt.Errorf("sent %s and got %v", args, reply.Content)
	}
	return err
}
