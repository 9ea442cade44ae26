//go:build linux

package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

// volume is a sparse file on a loop device. The kernel frees the device when
// its last user has gone, so even a killed lab leaves none.
type volume struct {
	path   string
	bytes  int64
	loop   *os.File
	device uint64
}

func (p *Plane) newVolume(spec Volume) (*volume, error) {
	v := &volume{path: filepath.Join(p.dir, "volume-"+spec.ID)}
	file, err := os.OpenFile(v.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if v.loop, err = engine.AttachLoop(file); err != nil {
		return nil, fmt.Errorf("setting up a loop device: %w", err)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(v.loop.Fd()), &stat); err != nil {
		return nil, errors.Join(err, v.loop.Close())
	}
	v.device = stat.Rdev
	return v, nil
}

func (v *volume) follow(want Volume) error {
	if want.Bytes <= v.bytes {
		return nil
	}
	if err := os.Truncate(v.path, want.Bytes); err != nil {
		return err
	}
	if err := unix.IoctlSetInt(int(v.loop.Fd()), unix.LOOP_SET_CAPACITY, 0); err != nil {
		return fmt.Errorf("resizing %s: %w", v.loop.Name(), err)
	}
	v.bytes = want.Bytes
	return nil
}

func (v *volume) remove() error {
	if err := os.Remove(v.path); err != nil {
		return err
	}
	return v.loop.Close()
}

const byID = "disk/by-id/"

// devices does udev's work in a running machine's /dev.
type devices struct {
	dev *os.Root
	// nodes holds the device file, such as vdb, of each name in by-id.
	nodes map[string]string
}

func openDevices(pid int) (*devices, error) {
	dev, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root/dev", pid))
	return &devices{dev: dev, nodes: map[string]string{}}, err
}

func (d *devices) close() error { return d.dev.Close() }

func (d *devices) follow(disks map[string]uint64) error {
	for name, node := range d.nodes {
		if _, wanted := disks[name]; wanted {
			continue
		}
		for _, path := range []string{byID + name, node} {
			if err := d.dev.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		delete(d.nodes, name)
	}
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		if d.nodes[name] == "" {
			if err := d.add(name, disks[name]); err != nil {
				return fmt.Errorf("attaching %s: %w", name, err)
			}
		}
	}
	return nil
}

func (d *devices) add(name string, device uint64) error {
	dir, err := d.dev.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	// vda would be the root disk.
	for letter := 'b'; letter <= 'z'; letter++ {
		node := "vd" + string(letter)
		switch err := unix.Mknodat(int(dir.Fd()), node, unix.S_IFBLK|0o600, int(device)); {
		case errors.Is(err, fs.ErrExist):
			continue
		case err != nil:
			return err
		}
		d.nodes[name] = node
		return errors.Join(d.dev.MkdirAll(byID, 0o755), d.dev.Symlink("../../"+node, byID+name))
	}
	return errors.New("vdb to vdz are all taken")
}
