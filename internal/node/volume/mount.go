//go:build linux

package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/nodeapi"
)

// mountAt returns the uppermost mount at a folder, or nil.
func mountAt(dir string) (*mountinfo.Info, error) {
	target, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != target, false })
	if err != nil || len(mounts) == 0 {
		return nil, err
	}
	return mounts[len(mounts)-1], nil
}

func (d *device) is(mount *mountinfo.Info) bool {
	return mount != nil && unix.Mkdev(uint32(mount.Major), uint32(mount.Minor)) == d.number
}

// Mount makes sure that the member's own filesystem, and no other, is at a folder.
func Mount(ctx context.Context, v nodeapi.EtcdVolume, dir string) error {
	d, err := open(ctx, v)
	if err != nil {
		return err
	}
	defer d.Close()
	if begun, err := d.formatBegun(); err != nil {
		return err
	} else if begun {
		return fmt.Errorf("the format of %s was cut short; `slipway update cluster --yes` finishes it", d)
	}
	filesystem, err := d.own()
	if err != nil {
		return err
	}
	switch mount, err := mountAt(dir); {
	case err != nil || d.is(mount):
		return err
	case mount != nil:
		return fmt.Errorf("%s is a mount of %s, and not of %s, as when a volume was detached while in use; reboot the server", dir, mount.Source, d)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if hidden, err := os.ReadDir(dir); err != nil {
		return err
	} else if len(hidden) > 0 {
		return fmt.Errorf("%s would hide %s, which is on the machine's own disk; move that away", d, filepath.Join(dir, hidden[0].Name()))
	}
	if err := d.check(ctx, d.outgrew(filesystem) && !canGrowMounted()); err != nil {
		return err
	}
	if err := unix.Mount(d.Name(), dir, "ext4", unix.MS_NOATIME|unix.MS_NODEV|unix.MS_NOSUID|unix.MS_NOEXEC, "errors=remount-ro"); err != nil {
		return fmt.Errorf("mounting %s at %s: %w; `dmesg` has the kernel's reason", d, dir, err)
	}
	return os.Chmod(dir, 0o700)
}

// check does what a boot does for the disks in fstab. A filesystem grows here only where it cannot once it is mounted.
func (d *device) check(ctx context.Context, grow bool) error {
	command := []string{"e2fsck", "-p", d.Name()}
	if grow {
		command = slices.Insert(command, 1, "-f")
	}
	const mended = 1
	err := runTool(ctx, command...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == mended {
		err = nil
	}
	if err == nil && grow {
		err = d.resize(ctx)
	}
	if err != nil {
		return fmt.Errorf("checking %s: %w", d, err)
	}
	return nil
}

// outgrew ignores a rest that is too small to be of use to ext4.
func (d *device) outgrew(filesystem *superblock) bool { return d.size-filesystem.size >= 64<<20 }

func (d *device) resize(ctx context.Context) error {
	return runTool(ctx, "resize2fs", d.Name(), fmt.Sprint(d.markOffset()/blockSize))
}

// canGrowMounted is false in most containers.
func canGrowMounted() bool {
	held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0)
	return err == nil && held == 1
}

// Grow extends the mounted filesystem over a volume that has grown.
func Grow(ctx context.Context, v nodeapi.EtcdVolume) error {
	d, err := open(ctx, v)
	if err != nil {
		return err
	}
	defer d.Close()
	filesystem, err := d.own()
	if err != nil || !d.outgrew(filesystem) || !canGrowMounted() {
		return err
	}
	if err := d.resize(ctx); err != nil {
		return fmt.Errorf("growing the filesystem on %s: %w", d, err)
	}
	return nil
}

// Changes says what Mount and Grow would do. Whatever is in their way, they report themselves.
func Changes(ctx context.Context, v nodeapi.EtcdVolume, dir string) []string {
	mounting := []string{"mount volume " + v.ID + " at " + dir}
	d, err := open(ctx, v)
	if err != nil {
		return mounting
	}
	defer d.Close()
	if mount, err := mountAt(dir); err != nil || !d.is(mount) {
		return mounting
	}
	filesystem, err := d.own()
	switch {
	case err != nil:
		return mounting
	case d.outgrew(filesystem) && canGrowMounted():
		return []string{fmt.Sprintf("grow the filesystem at %s to %d MiB", dir, d.size>>20)}
	}
	return nil
}

// Abandon frees the folder of a volume that is gone, whatever still has files open on it.
func Abandon(dir string) error {
	mount, err := mountAt(dir)
	if err != nil || mount == nil {
		return err
	}
	if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmounting a lost volume from %s: %w", dir, err)
	}
	return nil
}

// Release unmounts the volume, and leaves its data. It can be repeated.
func Release(dir string) error {
	mount, err := mountAt(dir)
	if err != nil || mount == nil {
		return err
	}
	if err := unix.Unmount(dir, 0); err != nil {
		return fmt.Errorf("unmounting etcd's volume from %s: %w", dir, err)
	}
	return nil
}
