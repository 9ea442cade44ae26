package podnet

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/slipway/slipway/internal/kubeapi"
)

func peer(t *testing.T, pods, labels string) Peer {
	var node kubeapi.Node
	const form = `{"metadata": {"labels": {%s}}, "spec": {"podCIDR": %q}, "status": {"addresses": [{"type": "InternalIP", "address": "10.8.0.7"}]}}`
	if err := json.Unmarshal(fmt.Appendf(nil, form, labels, pods), &node); err != nil {
		t.Fatal(err)
	}
	return PeerOf(node, netip.MustParsePrefix("10.232.0.0/16"))
}

func TestPeerOf(t *testing.T) {
	for _, c := range []struct{ pods, labels, want string }{
		{"10.232.1.0/24", `"rack": "192.0.2.1"`, "{10.232.1.0/24 10.8.0.7 [10.8.0.7]}"},
		{"10.232.1.9/24", `"slipway/peer-address": "x", "slipway/source-address-0": "::1"`, "{10.232.1.0/24 10.8.0.7 [10.8.0.7]}"},
		{"10.232.1.0/24", `"slipway/peer-address": "192.0.2.7", "slipway/source-address-0": "10.1.0.7"`, "{10.232.1.0/24 192.0.2.7 [10.1.0.7 10.8.0.7 192.0.2.7]}"},
		{"", "", "{invalid Prefix 10.8.0.7 [10.8.0.7]}"},
		{"192.0.2.0/24", "", "{invalid Prefix 10.8.0.7 [10.8.0.7]}"},
		{"10.232.0.0/13", "", "{invalid Prefix 10.8.0.7 [10.8.0.7]}"},
	} {
		p := peer(t, c.pods, c.labels)
		if got := fmt.Sprintf("{%v %v %v}", p.Pods, p.Address, p.Sources); got != c.want {
			t.Errorf("%s with %s: got %s", c.pods, c.labels, got)
		}
	}
}

func TestPeersDifferByRangeOrSource(t *testing.T) {
	one := peer(t, "10.232.1.0/24", "")
	if !one.Equal(peer(t, "10.232.1.0/24", `"rack": "b"`)) || one.Equal(peer(t, "10.232.2.0/24", "")) ||
		one.Equal(peer(t, "10.232.1.0/24", `"slipway/source-address-0": "10.1.0.7"`)) {
		t.Error("Equal is wrong")
	}
	// Nodes that run different versions must agree on this.
	if got := one.hardwareAddress().String(); got != "02:53:0a:e8:01:00" {
		t.Errorf("got %s", got)
	}
}
