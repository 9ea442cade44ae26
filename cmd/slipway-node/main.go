//go:build linux

// Command slipway-node is Slipway's agent. The command line copies it to each
// machine and calls it; nobody needs to run it by hand.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	notify "github.com/coreos/go-systemd/v22/daemon"

	"github.com/slipway/slipway/internal/node"
	"github.com/slipway/slipway/internal/node/balancer"
	"github.com/slipway/slipway/internal/node/daemon"
	"github.com/slipway/slipway/internal/node/instance"
	"github.com/slipway/slipway/internal/node/probe"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/node/vlan"
	"github.com/slipway/slipway/internal/node/wireguard"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/version"
)

const usage = `usage: slipway-node COMMAND

  run         keep the firewall, the pod network and the add-ons
  pull        make this cloud instance a node, and keep it one
  balance     pass connections from loopback to a ready API server
  wireguard   hold the pod network's WireGuard device
  vlan-up     join the private network over a vSwitch
  vlan-down   leave it
  session     answer the command line on standard input and output
  await-api   wait for this machine's API server
  mount-etcd  wait for etcd's volume, and mount it
  probe       test the pod network, from inside a pod
  version     print the version`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) != 1 {
		return errors.New(usage)
	}
	// Modes are given with each file; a hardened umask would make folders that pods cannot enter.
	syscall.Umask(0o022)
	if arguments[0] == "session" {
		// When SSH goes away, the session ends by itself, at a safe point.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
		node.ServeSession(node.Stdio())
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	switch arguments[0] {
	case "run":
		return daemon.Run(ctx)
	case "pull":
		return instance.Run(ctx)
	case "balance":
		return balance(ctx)
	case "wireguard":
		return wireguard.Hold(ctx, sayReady)
	case "vlan-up":
		return vlan.Keep()
	case "vlan-down":
		return vlan.Down()
	case "await-api":
		return node.AwaitAPI(ctx)
	case "mount-etcd":
		return node.MountEtcd(ctx)
	case "probe":
		return probe.Serve(ctx)
	case "version":
		fmt.Println(version.String())
		return nil
	default:
		return errors.New(usage)
	}
}

func sayReady() error {
	_, err := notify.SdNotify(false, notify.SdNotifyReady)
	return err
}

func balance(ctx context.Context) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", nodeapi.PortBalancer))
	if err != nil {
		return err
	}
	if err := sayReady(); err != nil {
		return err
	}
	transport := func() (*http.Transport, error) { return system.Transport(pki.KubernetesCA, "") }
	return balancer.New(nodeapi.BalancerConfigPath, transport).Serve(ctx, listener)
}
