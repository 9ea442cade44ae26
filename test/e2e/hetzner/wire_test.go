//go:build e2e && linux

package hetzner

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// secret is what pods send each other, and a capture must not see.
const secret = "pod-payload-in-clear"

// runWorkload starts a pod on every node, and one more on each node's own network.
// Each serves a file of many packets: the first kind at port 8080, the second at 8090.
func runWorkload(t *testing.T, nodes int) (pods, onHosts []h.Pod) {
	t.Helper()
	for name, port := range map[string]int{"web": 8080, "host": 8090} {
		script := fmt.Sprintf("cd /tmp; echo here >index.html; yes %s | head -c 300000 >large; httpd -p %d; trap exit TERM; sleep 1000000 & wait", secret, port)
		h.Create(t, fmt.Sprintf(`apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      hostNetwork: %[2]t
      tolerations: [{operator: Exists}]
      containers: [{name: web, image: %[3]q, command: [sh, -c, %[4]q], readinessProbe: {tcpSocket: {port: %[5]d}, periodSeconds: 1}}]
`, name, name == "host", os.Getenv("LAB_IMAGE"), script, port))
	}
	h.Create(t, h.WebService)
	return h.ReadyPods(t, "app=web", nodes), h.ReadyPods(t, "app=host", nodes)
}

// exchange has every pod fetch the large file from every address, and send it a packet as large as its interface takes.
func exchange(t *testing.T, pods, onHosts []h.Pod) {
	t.Helper()
	script := `size=$(($(cat /sys/class/net/eth0/mtu) - 28));`
	for port, targets := range map[int][]h.Pod{8080: pods, 8090: onHosts} {
		for _, to := range targets {
			script += fmt.Sprintf(`echo %s:%d; test $(timeout 20 wget -qO- http://%s:%[2]d/large | wc -c) = 300000; ping -c1 -W5 -s $size %[3]s >/dev/null;`, to.Node, port, to.Address)
		}
	}
	for _, from := range pods {
		h.Kubectl(t, "exec", from.Name, "--", "sh", "-ec", script).OK(t)
	}
}

// sniffer counts the frames on an interface that hold the secret, and those of WireGuard, until a file appears.
const sniffer = `import os, select, socket, sys
s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
s.bind((sys.argv[1], 0))
s.setsockopt(socket.SOL_SOCKET, 33, 1 << 28)  # SO_RCVBUFFORCE, so that no frame is dropped
print("listening", file=sys.stderr, flush=True)
plain = tunnel = 0
while True:
    ended = os.path.exists("/run/captured")
    if not select.select([s], [], [], 0 if ended else 0.1)[0]:
        if ended: break
        continue
    frame = s.recv(70000)
    plain += b"` + secret + `" in frame
    tunnel += frame[23] == 17 and frame[36:38] == (8473).to_bytes(2, "big")
print(plain, tunnel)
`

// capture watches an interface of each machine while something happens.
func capture(t *testing.T, device string, machines []h.Instance, during func()) (plain, tunnel []int) {
	t.Helper()
	var sniffers []*h.Process
	for _, m := range machines {
		m.Exec(t, "rm -f /run/captured")
		sniffers = append(sniffers, m.Start(t, "python3", "-c", sniffer, device))
		sniffers[len(sniffers)-1].Await(t, "listening")
	}
	during()
	for i, m := range machines {
		m.Exec(t, "touch /run/captured")
		var inClear, inTunnel int
		_, err := fmt.Sscan(sniffers[i].Wait().OK(t), &inClear, &inTunnel)
		h.Must(t, err)
		plain, tunnel = append(plain, inClear), append(tunnel, inTunnel)
	}
	return plain, tunnel
}

// checkEncryption shows that the secret passes the machines' public interfaces, and only within WireGuard.
func checkEncryption(t *testing.T, machines []h.Instance, pods, onHosts []h.Pod) {
	t.Helper()
	plain, tunnel := capture(t, "eth0", machines, func() { exchange(t, pods, onHosts) })
	if slices.Max(plain) > 0 || slices.Min(tunnel) == 0 {
		t.Errorf("on %v, frames in clear: %v; frames of WireGuard: %v", machines, plain, tunnel)
	}
	if plain, _ = capture(t, "slipway-wg", machines[:1], func() { exchange(t, pods, nil) }); plain[0] == 0 {
		t.Error("the capture does not see the secret even inside the tunnel")
	}
}

// listeningPorts returns the TCP ports that a machine serves on more than loopback, and the node port.
func listeningPorts(t *testing.T, m h.Instance) []string {
	t.Helper()
	ports := []string{h.NodePort}
	for line := range strings.Lines(m.Exec(t, "ss -Hltn")) {
		host, port, err := net.SplitHostPort(strings.Fields(line)[3])
		if h.Must(t, err); !strings.HasPrefix(host, "127.") && host != "::1" {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// reachableFrom returns those of the ports at which a machine gets a connection, sorted by number.
func reachableFrom(t *testing.T, from h.Instance, address string, ports []string) string {
	t.Helper()
	script := fmt.Sprintf(`for p in %s; do timeout 2 bash -c "</dev/tcp/%s/$p" 2>/dev/null && echo $p & done | sort -n | xargs`, strings.Join(ports, " "), address)
	return from.Exec(t, script)
}
