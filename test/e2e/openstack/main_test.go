//go:build e2e && linux

// Package openstack tests Slipway against real OpenStack, as a user who is no admin.
// All tests share one lab, and each has a project of its own.
package openstack

import (
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/slipway/slipway/test/e2e/harness"
)

// What the lab's cloud offers; see docs/lab.md.
const (
	// bootableImage boots as a machine, and inertImage as nothing.
	bootableImage, bootableMinDisk = "debian-12", 10
	inertImage, inertMinDisk       = "inert", 5

	// tinyFlavor has less disk than either image needs, and no host can run unschedulableFlavor.
	smallFlavor, mediumFlavor, tinyFlavor, unschedulableFlavor = "m1.small", "m1.medium", "m1.tiny", "unschedulable"

	defaultVolumeType, otherVolumeType = "standard", "fast"
	// mainZone has five compute hosts, and is the only zone for volumes. The others have two each.
	mainZone, secondZone, thirdZone = "nova", "zone-b", "zone-c"

	externalNetwork, externalSubnet, otherExternalSubnet = "public", "public-a", "public-b"

	labRegion, labPassword = "RegionOne", "test-only"
)

func TestMain(m *testing.M) {
	if os.Getenv("LAB_API") == "" {
		if err := harness.EnterCloud("openstack"); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// The cloud controller, which some tests call directly, logs each change.
	slog.SetLogLoggerLevel(slog.LevelWarn)
	m.Run()
}
