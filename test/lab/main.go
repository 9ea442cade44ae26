//go:build linux

// Command lab boots bare machines or a cloud, runs a command beside them, and removes them.
// hack/lab builds and starts it; docs/lab.md describes it.
//
// Within Slipway it may import the local provider's engine and the packages below its own only.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"

	"github.com/slipway/slipway/internal/cloud/local/engine"
	"github.com/slipway/slipway/test/lab/dataplane"
)

var errUsage = errors.New(`usage:
  hack/lab hosts N -- CMD...            run CMD beside N bare machines
  hack/lab openstack -- CMD...          run CMD beside an OpenStack whose servers boot as machines
  hack/lab aws -- CMD...                run CMD beside an AWS (moto) whose instances boot as machines
  hack/lab hetzner -- CMD...            run CMD beside a stand-in for Hetzner whose servers boot as machines
  hack/lab power off|on|wipe ADDRESS    inside CMD: cut the power, boot, or boot a fresh disk
  hack/lab exec SERVER CMD...           inside a cloud's CMD: run a command as root on a server
  hack/lab name NAME ADDRESS            inside CMD: add a DNS record`)

func main() {
	engine.Supervise()
	status, err := dispatch(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		status = max(status, 1)
	}
	os.Exit(status)
}

func dispatch(args []string) (status int, err error) {
	if os.Args[0] == initName && os.Getpid() == 1 {
		return runInit(args)
	}
	switch {
	case len(args) > 3 && args[0] == "hosts" && args[2] == "--":
		count, err := strconv.Atoi(args[1])
		if err != nil || count < 0 || count > engine.MaxMachines {
			return 0, fmt.Errorf("the number of hosts is %q; want 0 to %d", args[1], engine.MaxMachines)
		}
		return runHosts(count, args[3:])
	case len(args) > 2 && args[0] == "openstack" && args[1] == "--":
		return runOpenStack(args[2:])
	case len(args) > 2 && args[0] == "aws" && args[1] == "--":
		return runAWS(args[2:])
	case len(args) > 2 && args[0] == "hetzner" && args[1] == "--":
		return runHetzner(args[2:])
	case len(args) == 3 && args[0] == "power":
		return 0, power(engine.PowerAction(args[1]), args[2])
	case len(args) > 2 && args[0] == "exec":
		return execute(args[1], args[2:])
	case len(args) == 3 && args[0] == "name":
		return 0, addName(args[1], args[2])
	}
	return 0, errUsage
}

// enclosingLab returns the lab that this process runs in.
func enclosingLab() (lab, error) {
	dir := os.Getenv("LAB_DIR")
	if dir == "" {
		return lab{}, errors.New("this works only inside the CMD of `hack/lab hosts N -- CMD` or `hack/lab openstack|aws|hetzner -- CMD`")
	}
	return lab{dir: dir}, nil
}

func power(action engine.PowerAction, address string) error {
	if action != engine.PowerOff && action != engine.PowerOn && action != engine.PowerWipe {
		return errUsage
	}
	l, err := enclosingLab()
	if err != nil {
		return err
	}
	if l.hasCloud() {
		return dataplane.Power(context.Background(), l.dir, action, address)
	}
	layout, _, err := l.site().Layout()
	if err != nil {
		return err
	}
	for _, m := range layout.Machines {
		if layout.Address(m).String() == address {
			return l.site().Power(context.Background(), action, m)
		}
	}
	return fmt.Errorf("no machine has the address %q; LAB_HOSTS lists them", address)
}

func execute(server string, command []string) (status int, err error) {
	l, err := enclosingLab()
	if err != nil {
		return 0, err
	}
	if !l.hasCloud() {
		return 0, errors.New("exec is for a cloud's servers; reach a host with `ssh -i \"$LAB_SSH_KEY\" root@ADDRESS`")
	}
	return dataplane.Exec(context.Background(), l.dir, server, command)
}

func addName(name, text string) error {
	l, err := enclosingLab()
	if err != nil {
		return err
	}
	address, err := netip.ParseAddr(text)
	if err != nil {
		return fmt.Errorf("%q is not an IP address", text)
	}
	return l.site().AddName(context.Background(), name, address)
}
