package machine

import (
	"net/netip"
	"regexp"
	"strings"
)

// Server is what a cloud says about a machine of a cluster on it. Only that machine's own
// config depends on it, so replacing a server disturbs no other.
type Server struct {
	ProviderID string `json:"providerID,omitempty"`
	Region     string `json:"region,omitempty"`
	Zone       string `json:"zone,omitempty"`
	Size       string `json:"size,omitempty"`
	Group      string `json:"group,omitempty"`
	// PublicAddress is where the Internet reaches it. Of its peers, only those that are Outside use it.
	PublicAddress netip.Addr `json:"publicAddress,omitzero"`
	// EtcdVolume, if set, holds the data of its member of etcd.
	EtcdVolume *Volume `json:"etcdVolume,omitempty"`
	// Network is the range of the cluster's private network, on a cloud that admits existing machines.
	Network netip.Prefix `json:"network,omitzero"`
	// Existing says that the cloud did not make the machine, and that its firewall does not cover it.
	Existing bool `json:"existing,omitempty"`
	// Outside says that an existing machine is not on the cluster's private network, and VLAN how it gets there.
	Outside bool  `json:"outside,omitempty"`
	VLAN    *VLAN `json:"vlan,omitempty"`
}

// VLAN leads from a dedicated server into the cluster's private network.
type VLAN struct {
	ID      int          `json:"id"`
	Address netip.Prefix `json:"address"`
	// Gateway leads to the rest of the network.
	Gateway netip.Addr `json:"gateway"`
}

// Volume is a disk that outlives the server to which it is attached.
type Volume struct {
	ID string `json:"id"`
	// Devices are the paths at which the server may show it, as glob patterns.
	Devices []string `json:"devices"`
}

// GroupLabel names a Node's instance group, as under kOps. A kubelet may not set it.
const GroupLabel = "kops.k8s.io/instancegroup"

// Labels returns the labels that say where the server's Node is, and what it is.
func (s Server) Labels() map[string]string {
	labels := map[string]string{}
	for key, text := range map[string]string{
		"topology.kubernetes.io/region":    s.Region,
		"topology.kubernetes.io/zone":      s.Zone,
		"node.kubernetes.io/instance-type": s.Size,
		GroupLabel:                         s.Group,
	} {
		if value := labelValue(text); value != "" {
			labels[key] = value
		}
	}
	return labels
}

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// labelValue makes a cloud's name fit a label: a kubelet does not start with one that does not.
func labelValue(text string) string {
	const longest = 63
	value := strings.TrimLeft(notInLabel.ReplaceAllString(text, "-"), "-_.")
	return strings.TrimRight(value[:min(len(value), longest)], "-_.")
}
