package preflight

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

// login is an SSH connection as its server sees it.
type login struct {
	client, server netip.Addr
	port           int
}

func parseLogin(text string) login {
	words := strings.Fields(text)
	if len(words) != 4 {
		return login{}
	}
	return login{client: optionalAddress(words[0]).Unmap(), server: optionalAddress(words[2]).Unmap(), port: number(words[3])}
}

// interfaceName has only what is safe in a packet rule.
var interfaceName = regexp.MustCompile(`^[\w.-]{1,15}$`)

// existing checks a machine that a cluster on a cloud lists, and whose uplink Slipway filters.
func (c checker) existing(hosts []Host) {
	m, login := c.Machine, c.Facts.login
	if !interfaceName.MatchString(m.Traits.Uplink) {
		c.fault("network", "it has no IPv4 default route, by which Slipway would know the interface to filter", "give it one")
		return
	}
	if public := m.Server.PublicAddress; strings.HasPrefix(m.Server.ProviderID, "hrobot:") && c.Facts.deviceOf(public) == "" {
		c.fault("address", "SSH leads to a machine that lacks "+public.String()+", the dedicated server's address in Robot", "correct the host's robot or its address")
	}
	admitted := slices.ContainsFunc(spec.AccessRanges(c.cluster.Spec.SSHAccess), func(p netip.Prefix) bool { return p.Contains(login.client) }) ||
		slices.ContainsFunc(hosts, func(h Host) bool { return isCore(h) && h.Machine.Server.PublicAddress == login.client })
	if device := c.Facts.deviceOf(login.server); login.client.IsValid() && !admitted && (device == "" || device == m.Traits.Uplink) {
		c.fault("firewall", "Slipway logs in from "+login.client.String()+", which its own rules would then shut out", "add that address to spec.sshAccess")
	}
	if m.Server.Outside && m.Server.Network.Contains(m.Address) {
		c.fault("address", "its own address "+m.Address.String()+" lies in the range of the cluster's private network, which it is not on",
			"give it another address; or, if it is on that network, set its nodeAddress to this one")
	}
}
