//go:build linux

package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

// resolved returns a path as the mount table spells it.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// unmountPods takes away the mounts that the kubelet and containerd made, and no
// others. What was mounted there is not touched.
func unmountPods(runtime *nodeapi.Runtime) error {
	const namespaces = "/run/netns/cni-"
	kubelet := resolved(nodeapi.KubeletDir)
	prefixes := []string{kubelet + "/pods/", kubelet + "/plugins/", namespaces}
	if runtime != nil {
		prefixes = append(prefixes, resolved(runtime.StateDir)+"/", resolved(runtime.RootDir)+"/tmpmounts/")
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	for _, mount := range slices.Backward(mounts) {
		point := mount.Mountpoint
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(point, prefix) }) {
			continue
		}
		// Lazily, since a volume's server may have been a pod.
		err := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("unmounting %s: %w", point, err)
		}
		if strings.HasPrefix(point, namespaces) {
			if err := system.Remove(point); err != nil {
				return err
			}
		}
	}
	return nil
}

// sweeper deletes files, and never through a mount or a link: a workload's data may be there.
type sweeper struct {
	mounted map[string]bool
	// kept lists the mounts that it came upon.
	kept []string
}

func newSweeper() (*sweeper, error) {
	// The table, unlike device numbers, also shows a bind mount from the same disk.
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("reading the mount table: %w", err)
	}
	s := &sweeper{mounted: map[string]bool{}}
	for _, mount := range mounts {
		s.mounted[mount.Mountpoint] = true
	}
	return s, nil
}

// empty removes what is in a folder, bar the given names. The folder itself may be a
// disk that was mounted for the cluster's use.
func (s *sweeper) empty(dir string, except ...string) error {
	dir = resolved(dir)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !slices.Contains(except, entry.Name()) {
			if err := s.remove(filepath.Join(dir, entry.Name()), entry.IsDir()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sweeper) remove(path string, isDir bool) error {
	if s.mounted[path] {
		s.kept = append(s.kept, path)
		return nil
	}
	if isDir {
		before := len(s.kept)
		if err := s.empty(path); err != nil || len(s.kept) > before {
			return err
		}
	}
	// The caller flushes once: images may have a million files.
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
