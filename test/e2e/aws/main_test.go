//go:build e2e && linux

// Package aws tests Slipway against moto, which the lab corrects so that it follows AWS.
// All tests share one lab, and each has an account of its own.
package aws

import (
	"fmt"
	"os"
	"testing"

	"github.com/slipway/slipway/test/e2e/harness"
)

// What the lab's cloud offers; see docs/lab.md.
const (
	labRegion           = "us-east-1"
	zoneA, zoneB, zoneC = "us-east-1a", "us-east-1b", "us-east-1c"

	// In an account with machines, bootableImage boots as one, and inertImage as nothing.
	bootableImage, bootableImageID = "136693071363/debian-12-amd64-20251112-2294", "ami-0deb0000000000a02"
	inertImage, inertImageID       = "111122223333/inert", "ami-00000000000000001"

	// No instance of soldOutType ever starts.
	labType, soldOutType = "t3.medium", "x1e.32xlarge"
)

func TestMain(m *testing.M) {
	if os.Getenv("LAB_AWS_CONTROL") == "" {
		if err := harness.EnterCloud("aws"); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}
