//go:build linux

package member

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

const (
	hostsPath = "/etc/hosts"
	hostsMark = " # kept by Slipway"
)

func peerURL(member string) string {
	return fmt.Sprintf("https://%s:%d", nodeapi.EtcdPeerName(member), nodeapi.PortEtcdPeer)
}

// nameAt is the inverse of peerURL. A member has its URL before it has told its name.
func nameAt(url string) string {
	name, _ := strings.CutSuffix(strings.TrimPrefix(url, "https://"), strings.TrimPrefix(peerURL(""), "https://"))
	return name
}

func initialCluster(members []string) (entries []string) {
	for _, member := range members {
		entries = append(entries, member+"="+peerURL(member))
	}
	return entries
}

// peerAddresses gives a member without an instance an address of its own on which nothing listens.
// etcd would wait for a name that does not resolve, and take two of one address for the same member.
func (c cloud) peerAddresses(others []string) map[string]netip.Addr {
	addresses, nowhere := c.addresses(), netip.AddrFrom4([4]byte{127, 255, 0, 0})
	for _, member := range slices.Sorted(slices.Values(slices.Concat(c.wanted, others))) {
		if !addresses[member].IsValid() {
			nowhere = nowhere.Next()
			addresses[member] = nowhere
		}
	}
	return addresses
}

// namesPath keeps the last addresses, since cloud-init may write the hosts file anew at each boot.
const namesPath = nodeapi.DataDir + "/etcd-peers.json"

type storedNames struct {
	Format    int                   `json:"format"`
	Addresses map[string]netip.Addr `json:"addresses"`
}

func publishPeerNames(addresses map[string]netip.Addr) error {
	return errors.Join(writePeerNames(hostsPath, addresses), system.WriteJSON(namesPath, storedNames{nodeapi.Format, addresses}))
}

// recallPeerNames lets a member that has rebooted find the others before EC2 has answered.
func recallPeerNames() error {
	var stored storedNames
	if err := system.ReadJSON(namesPath, &stored); err != nil {
		return nil // Then EC2's answer is the first.
	}
	return writePeerNames(hostsPath, stored.Addresses)
}

// A member's name comes from a tag, which anyone with rights to EC2 can set to any text.
var plainName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// writePeerNames leaves all other lines as they are.
func writePeerNames(path string, addresses map[string]netip.Addr) error {
	before, err := os.ReadFile(path)
	if err != nil && !system.Absent(path) {
		return err
	}
	var after strings.Builder
	for line := range strings.Lines(string(before)) {
		if line = strings.TrimSuffix(line, "\n"); !strings.HasSuffix(line, hostsMark) {
			after.WriteString(line + "\n")
		}
	}
	for _, member := range slices.Sorted(maps.Keys(addresses)) {
		if plainName.MatchString(member) {
			fmt.Fprintf(&after, "%s %s%s\n", addresses[member], nodeapi.EtcdPeerName(member), hostsMark)
		}
	}
	err = system.UpdateFile(path, []byte(after.String()), 0o644)
	if errors.Is(err, syscall.EBUSY) { // the file is a mount
		return os.WriteFile(path, []byte(after.String()), 0o644)
	}
	return err
}
