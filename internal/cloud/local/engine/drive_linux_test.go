package engine

import (
	"os"
	"strings"
	"testing"
)

func TestADriveNeverControlsTheHostsFileSystem(t *testing.T) {
	device, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	gone := drive{mountPoint: t.TempDir(), loop: device, mounted: true}
	err = gone.control(func(int) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "is no longer the mount of") {
		t.Errorf("got %v", err)
	}
}
