package openstack

import (
	"encoding/json"
	"hash/fnv"
	"net/netip"
)

// Only the fields that the controller reads are kept of each thing, so that large lists stay small.

type named struct{ ID, Name, Description string }

type balancer struct {
	named
	Status    string `json:"provisioning_status"`
	Provider  string
	Address   string `json:"vip_address"`
	PortID    string `json:"vip_port_id"`
	SubnetID  string `json:"vip_subnet_id"`
	NetworkID string `json:"vip_network_id"`
	Created   string `json:"created_at"`
	Listeners []struct{ ID string }
	Tags      []string
}

// listenerSettings can be changed in place.
type listenerSettings struct {
	Limit          int               `json:"connection_limit"`
	ClientTimeout  int               `json:"timeout_client_data,omitempty"`
	MemberTimeout  int               `json:"timeout_member_data,omitempty"`
	ConnectTimeout int               `json:"timeout_member_connect,omitempty"`
	InspectTimeout *int              `json:"timeout_tcp_inspect,omitempty"`
	Sources        []string          `json:"allowed_cidrs,omitzero"`
	Headers        map[string]string `json:"insert_headers,omitzero"`
	TLSRef         string            `json:"default_tls_container_ref,omitempty"`
}

type listener struct {
	named
	listenerSettings
	Protocol  string
	Port      int32                 `json:"protocol_port"`
	PoolID    string                `json:"default_pool_id"`
	Balancers []struct{ ID string } `json:"loadbalancers"`
	Tags      []string
}

func (l listener) isOf(b balancer) bool { return len(l.Balancers) > 0 && l.Balancers[0].ID == b.ID }

type pool struct {
	ID, Protocol string
	Method       string                 `json:"lb_algorithm"`
	Persistence  *struct{ Type string } `json:"session_persistence"`
	MonitorID    string                 `json:"healthmonitor_id"`
	Members      digest
}

// digest stands for a set of IDs, in any order.
type digest uint64

func (d *digest) UnmarshalJSON(data []byte) error {
	var items []struct{ ID string }
	err := json.Unmarshal(data, &items)
	for _, item := range items {
		d.add(item.ID)
	}
	return err
}

func (d *digest) add(text string) {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // A hash does not fail.
	// Mixed, since the plain sum of like texts' hashes can be that of others.
	sum := hash.Sum64()
	*d += digest((sum ^ sum>>29) * (sum | 1))
}

type member struct {
	ID          string `json:"id,omitempty"`
	Name        string `json:"name"`
	Address     string `json:"address"`
	Port        int32  `json:"protocol_port"`
	MonitorPort *int32 `json:"monitor_port"`
	SubnetID    string `json:"subnet_id,omitempty"`
}

type monitorTiming struct {
	Delay       int `json:"delay"`
	Timeout     int `json:"timeout"`
	Retries     int `json:"max_retries"`
	RetriesDown int `json:"max_retries_down"`
}

type monitor struct {
	ID, Type string
	monitorTiming
}

type floatingIP struct {
	named
	Address string `json:"floating_ip_address"`
	PortID  string `json:"port_id"`
}

type fixedIP struct {
	Address  string `json:"ip_address"`
	SubnetID string `json:"subnet_id"`
}

type port struct {
	named
	NetworkID string    `json:"network_id"`
	DeviceID  string    `json:"device_id"`
	Owner     string    `json:"device_owner"`
	IPs       []fixedIP `json:"fixed_ips"`
	Groups    []string  `json:"security_groups"`
	Secured   *bool     `json:"port_security_enabled"`
	Pairs     []fields  `json:"allowed_address_pairs"`
	Revision  int       `json:"revision_number"`
}

func (p port) isFiltered() bool { return p.Secured == nil || *p.Secured }

type externalNetwork struct {
	named
	External bool `json:"router:external"`
}

type subnet struct {
	named
	NetworkID string       `json:"network_id"`
	Range     netip.Prefix `json:"cidr"`
	Tags      []string
}

type rule struct {
	named
	GroupID   string `json:"security_group_id"`
	Direction string
	Protocol  string
	Port      int32  `json:"port_range_min"`
	Source    string `json:"remote_ip_prefix"`
}

type route struct {
	Destination string `json:"destination"`
	Gateway     string `json:"nexthop"`
}

type router struct {
	named
	Routes   []route
	Revision int `json:"revision_number"`
	Gateway  struct {
		NetworkID string `json:"network_id"`
	} `json:"external_gateway_info"`
}
