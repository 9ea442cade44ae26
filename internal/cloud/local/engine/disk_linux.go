package engine

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

const hostKeyFile = "ssh_host_ed25519_key"

// maskedUnits act on the shared kernel or disk, or need a console or a package mirror.
var maskedUnits = []string{
	"apt-daily-upgrade.timer", "apt-daily.timer", "console-getty.service", "dev-hugepages.mount",
	"e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer", "getty.target",
	"proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount", "sys-fs-fuse-connections.mount",
	"sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount",
	"systemd-binfmt.service", "systemd-journald-audit.socket", "systemd-modules-load.service",
	"systemd-pstore.service", "systemd-random-seed.service",
}

// disk is the folder of one machine: what it has written, and the host key that outlives a wipe.
type disk struct {
	dir, hostname string
	drive         *drive
}

func (s Site) disk(m Machine) disk {
	return disk{dir: s.path("machines", m.Hostname()), hostname: m.Hostname()}
}

func (d disk) path(name string) string { return filepath.Join(d.dir, name) }

// data returns the path of something that the machine has written.
func (d disk) data(name string) string {
	if d.drive != nil {
		return filepath.Join(d.drive.mountPoint, "disk", name)
	}
	return d.path("disk/" + name)
}

// create makes a fresh disk if there is none. furnish gets the folder that the machine will see as /.
func (d disk) create(root string, furnish func(root string) error) error {
	if err := errors.Join(os.MkdirAll(d.path("root"), 0o700), d.drive.mount()); err != nil {
		return err
	}
	return buildOnce(d.data("."), func(partial string) error {
		upper := filepath.Join(partial, "upper")
		return errors.Join(
			os.Mkdir(filepath.Join(partial, "work"), 0o700),
			d.configure(filepath.Join(upper, "etc")),
			furnish(upper),
			run(exec.Command("cp", "-a", "--reflink=auto", filepath.Join(root, "var/lib"), filepath.Join(partial, "var-lib"))),
		)
	})
}

// configure writes what every machine has.
func (d disk) configure(etc string) error {
	var machineID [16]byte
	rand.Read(machineID[:])
	err := writeFiles(etc, map[string]string{
		"hostname":   d.hostname + "\n",
		"machine-id": fmt.Sprintf("%x\n", machineID),
		// Once sshd answers, every user can log in.
		"systemd/system/ssh.service.d/machine.conf": "[Unit]\nAfter=systemd-user-sessions.service\n",
		"systemd/system.conf.d/machine.conf":        "[Manager]\nDefaultTimeoutStopSec=15s\n",
		"systemd/journald.conf.d/machine.conf":      "[Journal]\nReadKMsg=no\nSystemMaxUse=200M\n",
	})
	if err != nil {
		return err
	}
	for _, unit := range maskedUnits {
		if err := os.Symlink("/dev/null", filepath.Join(etc, "systemd/system", unit)); err != nil {
			return err
		}
	}
	return nil
}

// furnishForSite gives a machine its names, its host key, and logins with the site's key.
func (d disk) furnishForSite(root string, address, gateway netip.Addr) error {
	if err := buildOnce(d.path("keys"), writeHostKey); err != nil {
		return err
	}
	etc := filepath.Join(root, "etc")
	err := writeFiles(etc, map[string]string{
		"hosts":           fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", address, d.hostname),
		"resolv.conf":     fmt.Sprintf("nameserver %s\n", gateway),
		"sudoers.d/admin": "admin ALL=(ALL) NOPASSWD:ALL\n",
		"ssh/sshd_config.d/machine.conf": "HostKey /etc/ssh/" + hostKeyFile + "\nPasswordAuthentication no\n" +
			"AuthorizedKeysFile .ssh/authorized_keys " + firmwareMount + "/authorized_keys\n",
	})
	if err != nil {
		return err
	}
	return errors.Join(
		os.Chmod(filepath.Join(etc, "sudoers.d/admin"), 0o440),
		run(exec.Command("cp", "-a", d.path("keys/"+hostKeyFile), d.path("keys/"+hostKeyFile+".pub"), filepath.Join(etc, "ssh"))),
	)
}

func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func writeHostKey(dir string) error {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return err
	}
	public, err := ssh.NewPublicKey(key.Public())
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, hostKeyFile), pem.EncodeToMemory(block), 0o600),
		os.WriteFile(filepath.Join(dir, hostKeyFile+".pub"), ssh.MarshalAuthorizedKey(public), 0o644),
	)
}

func (d disk) mount(root string) error {
	escape := strings.NewReplacer(`\`, `\\`, `,`, `\,`, `:`, `\:`).Replace
	// Without an index, the disk also fits a root that was built again.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,index=off", escape(root), escape(d.data("upper")), escape(d.data("work")))
	if err := unix.Mount("overlay", d.path("root"), "overlay", 0, options); err != nil {
		return fmt.Errorf("mounting an overlay in %s: %w; that folder needs a local file system such as ext4, XFS or Btrfs", d.dir, err)
	}
	return nil
}

func (d disk) unmount() error {
	if err := unix.Unmount(d.path("root"), 0); err != nil {
		return fmt.Errorf("unmounting %s: %w", d.path("root"), err)
	}
	return d.drive.unmount()
}

func (d disk) erase() error { return errors.Join(d.drive.erase(), discard(d.path("disk"))) }
