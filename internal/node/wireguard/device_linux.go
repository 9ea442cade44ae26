// Package wireguard holds the pod network's WireGuard device: the kernel's where
// there is one, else wireguard-go's. Package podnet gives it its key and peers.
//
// Within Slipway it may import nodeapi.
package wireguard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/ipc"
	"golang.zx2c4.com/wireguard/tun"

	"github.com/slipway/slipway/internal/nodeapi"
)

// Hold makes the device, calls ready, and removes the device when the context ends.
func Hold(ctx context.Context, ready func() error) error {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = nodeapi.WireGuardDevice
	link := &netlink.Wireguard{LinkAttrs: attributes}
	// The kernel's device outlives a process that was killed.
	switch err := netlink.LinkAdd(link); {
	case errors.Is(err, unix.EOPNOTSUPP):
		slog.Info("the kernel has no WireGuard, so this process carries the packets")
		return serve(ctx, ready)
	case err != nil && !errors.Is(err, unix.EEXIST):
		return fmt.Errorf("making the device %s: %w", nodeapi.WireGuardDevice, err)
	}
	if err := ready(); err != nil {
		return err
	}
	<-ctx.Done()
	return netlink.LinkDel(link)
}

func serve(ctx context.Context, ready func() error) error {
	packets, err := tun.CreateTUN(nodeapi.WireGuardDevice, device.DefaultMTU)
	if err != nil {
		return fmt.Errorf("the kernel has neither WireGuard nor a usable /dev/net/tun; install its modules wireguard or tun: %w", err)
	}
	tunnel := device.NewDevice(packets, conn.NewDefaultBind(), device.NewLogger(device.LogLevelError, ""))
	defer tunnel.Close()
	socket, err := ipc.UAPIOpen(nodeapi.WireGuardDevice)
	if err != nil {
		return err
	}
	control, err := ipc.UAPIListen(nodeapi.WireGuardDevice, socket)
	if err != nil {
		return err
	}
	defer control.Close()
	lost := make(chan error, 1)
	go func() {
		for {
			client, err := control.Accept()
			if err != nil {
				lost <- fmt.Errorf("the device's control socket: %w", err)
				return
			}
			go tunnel.IpcHandle(client)
		}
	}()
	if err := ready(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case <-tunnel.Wait():
		return fmt.Errorf("the device %s was removed", nodeapi.WireGuardDevice)
	case err := <-lost:
		return err
	}
}
