//go:build e2e && linux

// Package vm tests Slipway on a virtual machine, which has what a lab machine lacks:
// a kernel of its own, with cgroup v2, modules, swap and real reboots.
package vm

import (
	"encoding/base64"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// address is the one that hack/vm/install gives the machine.
const address = "10.77.0.5"

// quickerEmulation keeps reading the clock from being a call to an emulated device, and
// programs at the same addresses, so that qemu translates each only once.
const quickerEmulation = "tsc=reliable norandmaps mitigations=off init_on_alloc=0"

// enter is harness.Enter for a test that needs the virtual machine's disks.
func enter(t *testing.T, machines int) *h.Lab {
	t.Helper()
	h.OnlyInFull(t)
	if os.Getenv("LAB_VM") == "" {
		t.Fatal("LAB_VM names no disks; run `make e2e SUITE=vm`")
	}
	return h.Enter(t, machines)
}

// machine is the virtual machine.
type machine struct{ *h.Machine }

// boot starts the machine from fresh disks on the lab's bridge, and returns when root and admin can log in.
func boot(t *testing.T, lab *h.Lab, more ...string) machine {
	t.Helper()
	key, err := os.ReadFile(lab.Key + ".pub")
	h.Must(t, err)
	h.Run(t, "sh", "-ec", "ip tuntap add vm mode tap; ip link set vm master br0 up").OK(t)
	disks, console := os.Getenv("LAB_VM"), filepath.Join(t.TempDir(), "console")
	qemu := exec.Command("qemu-system-x86_64", append([]string{
		// Programs take their AVX code on a newer processor, and that is slow to emulate.
		"-nodefaults", "-display", "none", "-accel", "tcg", "-cpu", "Westmere", "-smp", "2", "-m", "4G",
		"-kernel", disks + "/vmlinuz", "-initrd", disks + "/initrd.img", "-append", "root=/dev/vda console=ttyS0 quiet " + quickerEmulation,
		"-snapshot", "-drive", "if=virtio,format=raw,file=" + disks + "/root.img", "-drive", "if=virtio,format=raw,file=" + disks + "/swap.img",
		"-nic", "tap,model=virtio-net-pci,ifname=vm,script=no,downscript=no", "-device", "virtio-rng-pci", "-serial", "file:" + console,
		"-smbios", "type=11,value=io.systemd.credential.binary:ssh.authorized_keys.root=" + base64.StdEncoding.EncodeToString(key),
	}, more...)...)
	qemu.Stdout, qemu.Stderr = os.Stderr, os.Stderr
	h.Must(t, qemu.Start())
	m := machine{&h.Machine{Address: address}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the console ends with:\n" + h.Run(t, "tail", "-n", "30", console).Output())
			t.Log("the journal ends with:\n" + m.Try(t, "journalctl -q -n 60 | cut -c-250").Output())
		}
		h.Must(t, qemu.Process.Kill())
		_ = qemu.Wait() // it reports the kill
	})
	m.awaitBoot(t, "")
	m.Run(t, "install -D -o admin /root/.ssh/authorized_keys /home/admin/.ssh/authorized_keys")
	return m
}

const showBootID = "cat /proc/sys/kernel/random/boot_id"

// awaitBoot returns when the machine has finished a boot other than the one with this ID.
func (m machine) awaitBoot(t *testing.T, before string) {
	t.Helper()
	h.Eventually(t, "the machine has booted", func() error {
		id := m.Try(t, showBootID)
		if id.Status == 0 && strings.TrimSpace(id.Stdout) == before {
			return errors.New("it has not gone down")
		}
		return id.Err()
	})
	if state := m.Try(t, "systemctl is-system-running --wait"); state.Status != 0 {
		t.Fatalf("the machine is %s%s", state.Output(), m.Try(t, "systemctl --failed").Output())
	}
}

// restart runs a command that takes the machine down, and returns when it is up again.
func (m machine) restart(t *testing.T, command string) {
	t.Helper()
	before := m.Run(t, showBootID)
	// The session may end before the command does.
	m.Try(t, command)
	m.awaitBoot(t, before)
}

// swap returns the devices that the machine swaps to.
func (m machine) swap(t *testing.T) string {
	t.Helper()
	return m.Run(t, "swapon --show=NAME --noheadings")
}
