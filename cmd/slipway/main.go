// Command slipway builds production Kubernetes clusters and keeps them running.
package main

import (
	"os"
	"runtime/debug"

	"github.com/slipway/slipway/internal/cli"
	"github.com/slipway/slipway/internal/cloud/local"
)

func main() {
	local.Supervise()
	if os.Getenv("GOGC") == "" {
		// A command mostly waits, so it has more processor time to spare than memory.
		debug.SetGCPercent(50)
	}
	os.Exit(cli.Main(os.Args[1:]))
}
