//go:build e2e && linux

// Package hetzner tests Slipway against the lab's Hetzner, whose servers boot.
// The tests share one project and the existing machines, and so run one at a time.
package hetzner

import (
	"fmt"
	"os"
	"testing"

	"github.com/slipway/slipway/test/e2e/harness"
)

func TestMain(m *testing.M) {
	if os.Getenv("LAB_API") == "" {
		if err := harness.EnterCloud("hetzner"); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}
