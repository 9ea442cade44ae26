package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// drive gives a machine's disk a file system of its own, in a sparse file that ends with the supervisor.
// Unlike a folder of the host's it can fill up, and a power cut takes from it whatever was not flushed.
type drive struct {
	mountPoint string
	bytes      int64
	loop       *os.File
	mounted    bool
}

// From linux/ext4.h: stop the file system without writing its data or its journal.
const (
	ext4Shutdown = 0x8004587d
	noLogFlush   = 2
)

// mount, like the other methods, does nothing for a disk that has no drive.
func (d *drive) mount() error {
	if d == nil || d.mounted {
		return nil
	}
	if d.loop == nil {
		if err := d.format(); err != nil {
			return fmt.Errorf("making its drive: %w", err)
		}
	}
	// After a power cut, the kernel lets go of the old mount a moment later.
	err := waitFor(context.Background(), "its drive to be free", stopLimit, func(context.Context) error {
		exclusive, err := os.OpenFile(d.loop.Name(), os.O_RDONLY|os.O_EXCL, 0)
		if err != nil {
			return err
		}
		return exclusive.Close()
	})
	if err == nil {
		// What has reached the host's cache outlives any cut of a machine's power, so barriers would only cost time.
		err = unix.Mount(d.loop.Name(), d.mountPoint, "ext4", 0, "nobarrier")
	}
	d.mounted = err == nil
	return err
}

func (d *drive) format() error {
	if err := os.MkdirAll(d.mountPoint, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(d.mountPoint, "")
	if err != nil {
		return err
	}
	defer file.Close()
	err = file.Truncate(d.bytes)
	if err == nil {
		err = run(exec.Command("mkfs.ext4", "-q", "-m", "0", "-E", "assume_storage_prezeroed=1", file.Name()))
	}
	if err = errors.Join(err, os.Remove(file.Name())); err == nil {
		d.loop, err = AttachLoop(file)
	}
	return err
}

// flush keeps a fresh system from being lost in the first power cut.
func (d *drive) flush() error { return d.control(unix.Syncfs) }

func (d *drive) cut() error {
	return d.control(func(fd int) error { return unix.IoctlSetPointerInt(fd, ext4Shutdown, noLogFlush) })
}

func (d *drive) control(do func(fd int) error) error {
	if d == nil || !d.mounted {
		return nil
	}
	top, err := os.Open(d.mountPoint)
	if err != nil {
		return err
	}
	defer top.Close()
	// With the mount gone, a cut would stop the host's own file system.
	var folder, device unix.Stat_t
	if err := errors.Join(unix.Fstat(int(top.Fd()), &folder), unix.Fstat(int(d.loop.Fd()), &device)); err != nil {
		return err
	}
	if folder.Dev != device.Rdev {
		return fmt.Errorf("%s is no longer the mount of %s", d.mountPoint, d.loop.Name())
	}
	return do(int(top.Fd()))
}

func (d *drive) unmount() error {
	if d == nil || !d.mounted {
		return nil
	}
	d.mounted = false
	return unix.Unmount(d.mountPoint, 0)
}

func (d *drive) erase() (err error) {
	if d != nil && d.loop != nil {
		err, d.loop = d.loop.Close(), nil
	}
	return err
}

// AttachLoop puts a file on a loop device, which the kernel frees when its last user has gone.
func AttachLoop(file *os.File) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	// Another lab may take the free device first.
	for range 100 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		loop, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
			return loop, nil
		}
		loop.Close()
		if !errors.Is(err, unix.EBUSY) {
			return nil, err
		}
	}
	return nil, unix.EBUSY
}
