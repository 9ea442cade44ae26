// Package rest holds what the provider and the cloud controller share of OpenStack's APIs:
// whole lists, errors in the cloud's own words, and the mark of ownership.
//
// Within Slipway it may import auth, plan and spec/source.
package rest

const (
	// MarkPrefix starts the description of everything that some cluster owns.
	MarkPrefix = "Slipway cluster "
	// ServicePrefix starts the key of what the cloud controller makes for Services.
	ServicePrefix = "service/"
)

// Mark returns the description that makes something a cluster's.
func Mark(clusterID, key string) string { return MarkPrefix + clusterID + ": " + key }
