//go:build linux

package dataplane

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

type machine struct {
	guest  *engine.Guest
	fabric *fabric
	// powered is the spec whose power state was last brought about. Only a change
	// acts, so that a machine stays off after a power cut that the cloud did not order.
	powered Machine

	// mutex is never held while calling the guest, which calls back, also when it reboots itself.
	mutex sync.Mutex
	spec  Machine
	// rules has the text for each port, and disks the device number for each name.
	rules []string
	disks map[string]uint64
	// running is nil while the machine is off.
	running *runningMachine
}

// runningMachine is what a machine loses with its power.
type runningMachine struct {
	network   *os.File
	devices   *devices
	links     []Link
	firewalls []*firewall
}

func (p *Plane) newMachine(spec Machine) (*machine, error) {
	files, err := spec.seed()
	if err != nil {
		return nil, err
	}
	m := &machine{fabric: p.fabric, powered: Machine{Off: true}}
	m.guest = p.hypervisor.Guest(engine.GuestConfig{
		ID: spec.ID, Hostname: spec.Hostname, Root: p.image, Files: files, Plug: m.plug, Unplug: m.unplug,
	})
	return m, nil
}

func (m *machine) follow(want Machine, groups map[string]Group, volumes map[string]*volume) (err error) {
	rules := make([]string, len(want.Ports))
	for i, port := range want.Ports {
		if rules[i], err = portRules(port, groups); err != nil {
			return err
		}
	}
	disks := map[string]uint64{}
	for _, disk := range want.Disks {
		if volumes[disk.Volume] == nil {
			return fmt.Errorf("there is no volume %q", disk.Volume)
		}
		disks[disk.Name] = volumes[disk.Volume].device
	}
	m.mutex.Lock()
	m.spec, m.rules, m.disks = want, rules, disks
	err = m.equip()
	m.mutex.Unlock()
	return errors.Join(err, m.followPower(want))
}

func (m *machine) followPower(want Machine) error {
	if want.Off == m.powered.Off && want.Restarts == m.powered.Restarts {
		return nil
	}
	slog.Info("power", "machine", want.Hostname, "id", want.ID, "on", !want.Off)
	err := m.guest.Power(engine.PowerOff)
	if err == nil && !want.Off {
		err = m.guest.Power(engine.PowerOn)
	}
	if err == nil {
		m.powered = want
	}
	return err
}

func (m *machine) remove() error {
	slog.Info("removing", "machine", m.spec.Hostname, "id", m.spec.ID)
	return m.guest.Remove()
}

func (m *machine) plug(pid int) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return err
	}
	devices, err := openDevices(pid)
	if err != nil {
		network.Close()
		return err
	}
	m.running = &runningMachine{network: network, devices: devices}
	return errors.Join(engine.InNetwork(network, func() error { return setUp("lo") }), m.equip())
}

func (m *machine) unplug() error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	running := m.running
	if running == nil {
		return nil
	}
	m.running = nil
	return errors.Join(running.keepLinks(0), running.devices.close(), running.network.Close())
}

// equip gives a running machine its ports, rules and disks. The caller holds the mutex.
func (m *machine) equip() error {
	running := m.running
	if running == nil {
		return nil
	}
	same := 0
	for same < min(len(running.links), len(m.spec.Ports)) && reflect.DeepEqual(running.links[same], m.spec.Ports[same].Link) {
		same++
	}
	if err := running.keepLinks(same); err != nil {
		return err
	}
	for i, port := range m.spec.Ports {
		var err error
		if i < same {
			err = running.firewalls[i].rules.load(running.firewalls[i].namespace, m.rules[i])
		} else {
			err = running.addLink(m.fabric, port.Link, m.rules[i])
		}
		if err != nil {
			return fmt.Errorf("port %s: %w", port.MAC, err)
		}
	}
	return running.devices.follow(m.disks)
}

// addLink touches no other link, since the machine may have given them addresses of its own.
func (r *runningMachine) addLink(f *fabric, link Link, rules string) error {
	name := fmt.Sprint("eth", len(r.links))
	wall, err := f.newFirewall(link, rules, r.network, name)
	if err != nil {
		return err
	}
	settings := link
	if slices.ContainsFunc(r.links, func(earlier Link) bool { return earlier.Gateway.IsValid() }) {
		settings = Link{Network: link.Network, Addresses: link.Addresses, Routes: link.Routes}
	}
	if err := configure(r.network, []string{name}, []Link{settings}); err != nil {
		return errors.Join(err, wall.remove())
	}
	r.links, r.firewalls = append(r.links, link), append(r.firewalls, wall)
	return nil
}

// keepLinks removes all but the first so many links.
func (r *runningMachine) keepLinks(count int) (err error) {
	for _, wall := range r.firewalls[count:] {
		err = errors.Join(err, wall.remove())
	}
	r.links, r.firewalls = r.links[:count], r.firewalls[:count]
	return err
}
