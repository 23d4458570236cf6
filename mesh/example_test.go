package mesh_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/meshd/meshd/call"
	"github.com/meshd/meshd/configs"
	"github.com/meshd/meshd/mesh"
)

// A node inside a program, with a Go function that runs once for each order.
func Example() {
	dir, err := os.MkdirTemp("", "meshd-example-")
	if err != nil {
		log.Print(err)
		return
	}
	defer os.RemoveAll(dir)

	shipped := 0
	ship := mesh.Func{
		Tool: call.Tool{Address: "ship", Description: "Ships an order.", Key: []string{"order"}},
		Run: func(context.Context, call.Request, func(call.Event)) (call.Outcome, error) {
			shipped++
			return call.Outcome{Result: fmt.Appendf(nil, `{"parcel":%d}`, shipped)}, nil
		},
	}

	ctx := context.Background()
	node, err := mesh.Open(ctx, &configs.Config{Name: "shop", DataDir: dir, Listen: configs.Off}, mesh.Options{Funcs: []mesh.Func{ship}})
	if err != nil {
		log.Print(err)
		return
	}
	defer node.Close()

	for range 2 {
		run, err := node.Call(ctx, call.Request{Tool: "ship", Args: json.RawMessage(`{"order": 17}`)})
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%s joined=%v\n", run.Result, run.Joined)
	}
	// Output:
	// {"parcel":1} joined=false
	// {"parcel":1} joined=true
}
