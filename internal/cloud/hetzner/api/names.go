package api

import "cmp"

// The labels that say whose something is. The provider and the cloud controller share them.
const (
	ClusterLabel = "slipway/cluster-id"
	KeyLabel     = "slipway/key"
	// ServiceKeyPrefix starts the key of what the controller makes for a Service. No other key has an underscore.
	ServiceKeyPrefix = "service_"
)

var zones = map[string]string{"fsn1": "fsn1-dc14", "nbg1": "nbg1-dc3", "hel1": "hel1-dc2", "ash": "ash-dc1", "hil": "hil-dc1", "sin": "sin-dc1"}

// ZoneOf returns the name that Hetzner's own controller gives a location. The API no longer has those.
func ZoneOf(location string) string { return cmp.Or(zones[location], location) }
