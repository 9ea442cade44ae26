package system

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// SyncFileSystems writes to disk all that has changed on the file systems that hold the paths.
// Unlike sync, it cannot hang on another one, such as a dead NFS mount.
func SyncFileSystems(paths ...string) error {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		err = unix.Syncfs(int(file.Fd()))
		if file.Close(); err != nil {
			return fmt.Errorf("flushing %s: %w", path, err)
		}
	}
	return nil
}
