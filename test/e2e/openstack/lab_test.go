//go:build e2e && linux

package openstack

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/test/e2e/harness"
)

// greeterUserData has a server tell each client of TCP and UDP port 7000 its name and the client's address.
const greeterUserData = `#cloud-config
write_files:
- path: /greet.py
  content: |
    import socket, threading
    def greeting(client): return f"{socket.gethostname()} {client[0]}".encode()
    def udp():
        s = socket.socket(type=socket.SOCK_DGRAM)
        s.bind(("", 7000))
        while True:
            client = s.recvfrom(9)[1]
            s.sendto(greeting(client), client)
    threading.Thread(target=udp).start()
    s = socket.create_server(("", 7000))
    while True:
        c, client = s.accept()
        c.send(greeting(client))
        c.close()
bootcmd:
- systemd-run --no-block -p After=cloud-config.target python3 /greet.py
`

// labNetwork is a routed network in a project of its own, made without Slipway.
type labNetwork struct {
	*project
	network, subnet, public, group, key string
}

// labPort is a port with a floating IP.
type labPort struct{ id, private, public string }

func newLabNetwork(t *testing.T) *labNetwork {
	n := &labNetwork{project: newProject(t), key: harness.SSHKey(t)}
	n.public = listAll(t, n.Neutron, "networks?name="+externalNetwork, "networks")[0].text("id")
	n.network = post(t, n.Neutron, "networks", "network", object{"mtu": 1400}).text("id")
	n.subnet = post(t, n.Neutron, "subnets", "subnet", object{"network_id": n.network, "cidr": "10.0.0.0/24", "ip_version": 4}).text("id")
	router := post(t, n.Neutron, "routers", "router", object{"external_gateway_info": object{"network_id": n.public}}).text("id")
	send(t, n.Neutron, http.MethodPut, "routers/"+router+"/add_router_interface", object{"subnet_id": n.subnet})
	n.group = post(t, n.Neutron, "security-groups", "security_group", object{"name": "lab"}).text("id")
	n.allow(t, "tcp", 22, object{})
	public, err := os.ReadFile(n.key + ".pub")
	harness.Must(t, err)
	post(t, n.Nova, "os-keypairs", "keypair", object{"name": "lab", "public_key": string(public)})
	return n
}

func (n *labNetwork) allow(t *testing.T, protocol string, port int, rule object) (id string) {
	rule["security_group_id"], rule["direction"], rule["protocol"] = n.group, "ingress", protocol
	rule["port_range_min"], rule["port_range_max"] = port, port
	return post(t, n.Neutron, "security-group-rules", "security_group_rule", rule).text("id")
}

func (n *labNetwork) float(t *testing.T, port string) string {
	return post(t, n.Neutron, "floatingips", "floatingip", object{"floating_network_id": n.public, "port_id": port}).text("floating_ip_address")
}

func (n *labNetwork) newPort(t *testing.T, address string) labPort {
	id := post(t, n.Neutron, "ports", "port", object{
		"network_id": n.network, "security_groups": []string{n.group}, "fixed_ips": []object{{"ip_address": address}},
	}).text("id")
	return labPort{id: id, private: address, public: n.float(t, id)}
}

// boot boots from the image, unless the fields have another source.
func (n *labNetwork) boot(t *testing.T, name string, port labPort, fields object) (id string) {
	if fields["block_device_mapping_v2"] == nil {
		fields["imageRef"] = n.imageID(t)
	}
	for _, flavor := range listAll(t, n.Nova, "flavors", "flavors") {
		if flavor.text("name") == smallFlavor {
			fields["flavorRef"] = flavor.text("id")
		}
	}
	fields["name"], fields["key_name"], fields["networks"] = name, "lab", []object{{"port": port.id}}
	fields["user_data"] = base64.StdEncoding.EncodeToString([]byte(greeterUserData))
	return post(t, n.Nova, "servers", "server", fields).text("id")
}

func (n *labNetwork) imageID(t *testing.T) string {
	return listAll(t, n.Glance, "images?name="+bootableImage, "images")[0].text("id")
}

func (n *labNetwork) ssh(t *testing.T, port labPort, script string) harness.Result {
	return harness.Run(t, "ssh", harness.SSHArguments(n.key, "debian@"+port.public, "set -e; "+script)...)
}

// await repeats a script until it succeeds, and returns its output.
func (n *labNetwork) await(t *testing.T, port labPort, script string) (output string) {
	t.Helper()
	harness.Eventually(t, script, func() error {
		result := n.ssh(t, port, script)
		output = strings.TrimSpace(result.Stdout)
		return result.Err()
	})
	return output
}

// addToBalancer creates a part of a load balancer, and waits until that takes the next change.
func (n *labNetwork) addToBalancer(t *testing.T, balancer, path, key string, fields object) (made object) {
	made = post(t, n.Octavia, "lbaas/"+path, key, fields)
	if balancer == "" {
		balancer = made.text("id")
	}
	harness.Eventually(t, "the load balancer is active", func() error {
		status := send(t, n.Octavia, http.MethodGet, "lbaas/loadbalancers/"+balancer, nil).text("loadbalancer", "provisioning_status")
		if status == "ERROR" {
			t.Fatalf("the load balancer failed after a change to its %s", path)
		}
		return labExpect(status, nil, "ACTIVE")
	})
	return made
}

func labExpect(got string, err error, prefix string) error {
	if err == nil && !strings.HasPrefix(got, prefix) {
		return fmt.Errorf("got %q, want %q", got, prefix)
	}
	return err
}

func labGreeting(transport, address string) (string, error) {
	conn, err := net.DialTimeout(transport, address+":7000", 2*time.Second)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if transport == "udp" {
		_, err = conn.Write([]byte("?"))
	}
	if err := errors.Join(err, conn.SetDeadline(time.Now().Add(10*time.Second))); err != nil {
		return "", err
	}
	text := make([]byte, 100)
	size, err := io.ReadAtLeast(conn, text, 1)
	return string(text[:size]), err
}

func awaitGreeting(t *testing.T, transport, address, prefix string) (greeting string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s answers over %s", address, transport), func() (err error) {
		greeting, err = labGreeting(transport, address)
		return labExpect(greeting, err, prefix)
	})
	return greeting
}

// awaitSilence wants packets dropped, and not just refused.
func awaitSilence(t *testing.T, address string) {
	t.Helper()
	harness.Eventually(t, address+" is silent", func() error {
		greeting, err := labGreeting("tcp", address)
		if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
			return nil
		}
		return errors.Join(fmt.Errorf("got %q", greeting), err)
	})
}

func TestLabServersAreReal(t *testing.T) {
	t.Parallel()
	harness.OnlyInFull(t)
	n := newLabNetwork(t)
	a, b := n.newPort(t, "10.0.0.11"), n.newPort(t, "10.0.0.12")
	serverA := n.boot(t, "a", a, object{})
	serverB := n.boot(t, "b", b, object{"block_device_mapping_v2": []object{{
		"boot_index": 0, "source_type": "image", "uuid": n.imageID(t), "destination_type": "volume", "volume_size": bootableMinDisk,
	}}})
	volume := post(t, n.Cinder, "volumes", "volume", object{"size": 1}).text("id")
	disk := "/dev/disk/by-id/virtio-" + volume[:20]
	attach := func(server string) {
		harness.Eventually(t, "the volume is attached", func() error {
			_, err := call(n.Nova, http.MethodPost, "servers/"+server+"/os-volume_attachments", object{"volumeAttachment": object{"volumeId": volume}})
			return err
		})
	}
	const hostKey, bootID = "cat /etc/ssh/ssh_host_ed25519_key.pub", "cat /proc/sys/kernel/random/boot_id"
	ask := func(address string) string { return "timeout 2 bash -c 'cat </dev/tcp/" + address + "/7000'" }

	harness.Step(t, "boot", func(t *testing.T) {
		for _, port := range []labPort{a, b} {
			harness.Equal(t, "what the user data started sees", n.await(t, port, ask("127.0.0.1"))[2:], "127.0.0.1")
		}
		mac := send(t, n.Neutron, http.MethodGet, "ports/"+a.id, nil).text("port", "mac_address")
		facts := n.ssh(t, a, "cloud-init status --wait; ip address show eth0; getent passwd").OK(t)
		harness.Contains(t, facts, "status: done", "mtu 1400", mac, a.private+"/24")
		harness.Lacks(t, facts, "\nadmin:")
		harness.Equal(t, "cloud-init's complaints and URLs", n.ssh(t, a, `sudo sed -n '/WARNING\|url_helper/p' /var/log/cloud-init.log`).OK(t), "")
		harness.Contains(t, n.ssh(t, a, "curl -sS "+authURL()).OK(t), `"version"`)
		if _, err := net.DialTimeout("tcp", a.private+":22", 2*time.Second); err == nil {
			t.Error("a private address can be reached from outside")
		}
	})

	harness.Step(t, "security groups", func(t *testing.T) {
		awaitSilence(t, a.public)
		harness.Equal(t, "status without a rule", n.ssh(t, a, ask(b.private)).Status, 124)
		n.allow(t, "6", 7000, object{"remote_group_id": n.group})
		harness.Equal(t, "within the group", n.await(t, a, ask(b.private)), "b "+a.private)
		awaitSilence(t, a.public)

		rule := n.allow(t, "tcp", 7000, object{"remote_ip_prefix": "0.0.0.0/0"})
		awaitGreeting(t, "tcp", a.public, "a ")
		harness.Equal(t, "by way of the router", n.await(t, a, ask(b.public)), "b "+a.public)
		harness.Equal(t, "to itself", n.await(t, a, ask(a.public)), "a "+a.public)

		const extra = "10.0.0.99"
		n.ssh(t, a, "sudo ip address add "+extra+"/24 dev eth0; sudo ip route add "+b.private+" dev eth0 src "+extra).OK(t)
		harness.Equal(t, "status from an address that the port lacks", n.ssh(t, a, ask(b.private)).Status, 124)
		send(t, n.Neutron, http.MethodPut, "ports/"+a.id, object{"port": object{"allowed_address_pairs": []object{{"ip_address": extra}}}})
		harness.Equal(t, "from an allowed pair", n.await(t, a, ask(b.private)), "b "+extra)

		send(t, n.Neutron, http.MethodDelete, "security-group-rules/"+rule, nil)
		awaitSilence(t, a.public)
	})

	harness.Step(t, "egress rules", func(t *testing.T) {
		api := "curl -sS --max-time 3 " + authURL()
		for _, rule := range listAll(t, n.Neutron, "security-group-rules?direction=egress&security_group_id="+n.group, "security_group_rules") {
			send(t, n.Neutron, http.MethodDelete, "security-group-rules/"+rule.text("id"), nil)
		}
		n.await(t, a, "! "+ask(b.private))
		post(t, n.Neutron, "security-group-rules", "security_group_rule", object{"security_group_id": n.group, "direction": "egress", "remote_group_id": n.group})
		n.await(t, a, ask(b.private))
		harness.Contains(t, n.ssh(t, a, api).Stderr, "timed out")
	})

	harness.Step(t, "load balancer", func(t *testing.T) {
		made := n.addToBalancer(t, "", "loadbalancers", "loadbalancer", object{"vip_subnet_id": n.subnet})
		id, address := made.text("id"), n.float(t, made.text("vip_port_id"))
		listeners, checks := map[string]string{}, map[string]string{"TCP": "TCP"}
		if harness.Full() {
			checks["UDP"] = "UDP-CONNECT"
		}
		for protocol, check := range checks {
			n.allow(t, protocol, 7000, object{"remote_ip_prefix": "10.0.0.0/24"})
			listeners[protocol] = n.addToBalancer(t, id, "listeners", "listener", object{"loadbalancer_id": id, "protocol": protocol, "protocol_port": 7000}).text("id")
			pool := n.addToBalancer(t, id, "pools", "pool", object{"listener_id": listeners[protocol], "protocol": protocol, "lb_algorithm": "ROUND_ROBIN"}).text("id")
			for _, port := range []labPort{a, b} {
				n.addToBalancer(t, id, "pools/"+pool+"/members", "member", object{"address": port.private, "protocol_port": 7000})
			}
			n.addToBalancer(t, id, "healthmonitors", "healthmonitor", object{"pool_id": pool, "type": check, "delay": 5, "timeout": 3, "max_retries": 2})
		}
		for protocol := range checks {
			transport := strings.ToLower(protocol)
			awaitGreeting(t, transport, address, "a 10.0.0.")
			if greeting := awaitGreeting(t, transport, address, "b 10.0.0."); greeting == "b "+made.text("vip_address") {
				t.Error("members see the VIP, and not the amphora's own address")
			}
		}
		send(t, n.Nova, http.MethodPost, "servers/"+serverB+"/action", object{"os-stop": nil})
		harness.Eventually(t, "only the live member gets clients", func() error {
			for range 4 {
				if greeting, err := labGreeting("tcp", address); labExpect(greeting, err, "a ") != nil {
					return labExpect(greeting, err, "a ")
				}
			}
			return nil
		})
		send(t, n.Nova, http.MethodPost, "servers/"+serverB+"/action", object{"os-start": nil})
		awaitGreeting(t, "tcp", address, "b ")
		send(t, n.Octavia, http.MethodPut, "lbaas/listeners/"+listeners["TCP"], object{"listener": object{"allowed_cidrs": []string{"192.0.2.0/24"}}})
		awaitSilence(t, address)
	})

	harness.Step(t, "a volume outlives its server", func(t *testing.T) {
		attach(serverA)
		oldKey := n.await(t, a, "test -b "+disk+"; "+hostKey)
		n.ssh(t, a, "sudo mkfs.ext4 -q "+disk+"; sudo mount "+disk+" /mnt; echo kept | sudo tee /mnt/file /file").OK(t)
		read := "test -b " + disk + "; sudo mount " + disk + " /mnt; cat /mnt/file"

		oldBoot := n.ssh(t, a, bootID).OK(t)
		send(t, n.Nova, http.MethodPost, "servers/"+serverA+"/action", object{"reboot": object{"type": "HARD"}})
		harness.Equal(t, "after a reboot", n.await(t, a, "test $("+bootID+") != "+oldBoot+"; "+read+" /file"), "kept\nkept")

		send(t, n.Nova, http.MethodDelete, "servers/"+serverA, nil)
		harness.Eventually(t, "the port is free", func() error {
			return labExpect(send(t, n.Neutron, http.MethodGet, "ports/"+a.id, nil).text("port", "device_id")+"free", nil, "free")
		})
		attach(n.boot(t, "c", a, object{}))
		harness.Equal(t, "on the next server", n.await(t, a, "test $(hostname) = c; test ! -e /file; "+read), "kept")
		if strings.Fields(n.ssh(t, a, hostKey).OK(t))[1] == strings.Fields(oldKey)[1] {
			t.Error("the next server has the same host key")
		}
	})

	harness.Step(t, "power and exec", func(t *testing.T) {
		harness.Command(t, "power", "off", b.public)
		if n.ssh(t, b, "true").Status == 0 {
			t.Error("a machine answers without power")
		}
		harness.Command(t, "power", "on", b.public)
		n.await(t, b, "true")
		oldBoot := n.ssh(t, b, bootID).OK(t)
		n.ssh(t, b, "sudo systemctl reboot") // the connection may end first
		n.await(t, b, "test $("+bootID+") != "+oldBoot)
		harness.Command(t, "exec", serverB, "sh", "-c", "echo from outside >/file")
		harness.Equal(t, "what exec wrote", n.ssh(t, b, "cat /file").OK(t), "from outside")
	})
}

func TestLabProjectsShareACIDR(t *testing.T) {
	harness.OnlyInFull(t)
	t.Parallel()
	addresses := map[string]string{}
	for _, name := range []string{"one", "two"} {
		n := newLabNetwork(t)
		n.allow(t, "tcp", 7000, object{})
		port := n.newPort(t, "10.0.0.11")
		n.boot(t, name, port, object{})
		addresses[name] = port.public
	}
	for name, address := range addresses {
		awaitGreeting(t, "tcp", address, name+" ")
	}
}
