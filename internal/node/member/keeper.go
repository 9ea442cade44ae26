//go:build linux

// Package member keeps a machine that nobody watches a member of its cluster.
package member

import (
	"context"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pull"
)

// Machine is the instance that a Keeper runs on.
type Machine struct {
	Boot     pull.Boot
	AWS      *awsapi.Client
	Identity awsapi.Identity
	// Member is the name of its member of etcd, and empty on a worker.
	Member string
	// Rotate gives the machine new keys and certificates, and restarts what reads them.
	Rotate func(context.Context) error
	// Changed is called when Describe has news. It must not block.
	Changed func()
}

// Keeper looks after one machine.
type Keeper struct{ Machine }

// New contacts nobody.
func New(m Machine) *Keeper { return &Keeper{Machine: m} }

// Configured says that the machine has all of a config's files and units. Until then, nothing is started.
func (k *Keeper) Configured(config nodeapi.Config) {}

// Run works until the context ends.
func (k *Keeper) Run(ctx context.Context) { <-ctx.Done() }

// Describe completes a report that has the machine's other problems already.
func (k *Keeper) Describe(report *pull.Report) {}
