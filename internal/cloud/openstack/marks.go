package openstack

import (
	"strings"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// The metadata that marks servers and volumes.
const (
	metadataClusterID = "slipway-cluster-id"
	metadataKey       = "slipway-key"
)

// Prefixes of the key in a mark. They tell apart the things of one collection that
// belong to different kinds; a key without a slash belongs to the collection's own.
const (
	prefixService = rest.ServicePrefix
	// prefixInterface is on the ports of the router.
	prefixInterface = "router/"
	// prefixVIP is on the port that holds the address of the API's load balancer.
	prefixVIP = "vip/"
)

// mark returns the description that makes something the cluster's.
func (c *cluster) mark(key string) string { return rest.Mark(c.ClusterID, key) }

// marked returns the key in a description, if that has the cluster's whole ID and
// the key has no prefix.
func (c *cluster) marked(description string) (key string, ours bool) {
	key, ours = c.markedWith("", description)
	return key, ours && !strings.Contains(key, "/")
}

// markedWith returns the rest of a key that has the prefix.
func (c *cluster) markedWith(prefix, description string) (key string, ours bool) {
	key, ours = strings.CutPrefix(description, c.mark(prefix))
	return key, ours && key != ""
}

// markedService returns the key of something that the controller made. Only a deletion sees those.
func (c *cluster) markedService(description string) (key string, ours bool) {
	key, ours = c.markedWith(prefixService, description)
	return prefixService + key, ours && c.destroying
}

func (c *cluster) markedOrService(description string) (key string, ours bool) {
	if key, ours = c.marked(description); ours {
		return key, true
	}
	return c.markedService(description)
}

// metadata is mark for Nova and Cinder.
func (c *cluster) metadata(key string) map[string]string {
	return map[string]string{metadataClusterID: c.ClusterID, metadataKey: key}
}

// markedIn is marked for Nova and Cinder.
func (c *cluster) markedIn(metadata map[string]string) (key string, ours bool) {
	key = metadata[metadataKey]
	return key, metadata[metadataClusterID] == c.ClusterID && key != ""
}

// displayName is for people who look at the cloud. Nothing is found by it.
func (c *cluster) displayName(key string) string { return key + "." + c.Config.Cluster.Metadata.Name }

// The kinds of the network. Each name is shown in previews.
const (
	kindNetwork       = "network"
	kindSubnet        = "subnet"
	kindRouter        = "router"
	kindInterface     = "router interface"
	kindSecurityGroup = "security group"
	kindRule          = "security group rule"
	kindFloatingIP    = "floating IP"
	kindVIP           = "load balancer port"
	kindBalancer      = "load balancer"
	kindListener      = "listener"
	kindPool          = "pool"
	kindMonitor       = "health monitor"
	kindRecord        = "DNS record"
)

// The kinds of servers that the network refers to.
const (
	kindPort   = "port"
	kindServer = "server"
)

// attrAddress is the attribute of a port or a floating IP that holds its address.
const attrAddress = "address"

// attrSubnet is the ID of the subnet that a port is in, which is not the spec's while its server waits to be replaced.
const attrSubnet = "subnet"

func ref(kind, name string) plan.Ref { return plan.Ref{Key: plan.Key{Kind: kind, Name: name}} }

func addressRef(kind, name string) plan.Ref {
	return plan.Ref{Key: plan.Key{Kind: kind, Name: name}, Attr: attrAddress}
}
