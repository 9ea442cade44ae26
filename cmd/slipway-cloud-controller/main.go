// Command slipway-cloud-controller is the cloud controller for OpenStack and Hetzner. See docs/controller.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	_ "golang.org/x/crypto/x509roots/fallback" // The image has no CAs of its own.

	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/internal/controller/hetzner"
	"github.com/slipway/slipway/internal/controller/openstack"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := controller.Command(openstack.Provider, hetzner.Provider).ExecuteContext(ctx)
	if stop(); err != nil {
		os.Exit(1)
	}
}
