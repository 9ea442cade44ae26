//go:build linux

package main

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

var subnet = netip.MustParsePrefix("10.77.0.0/24")

const domain = "lab.test"

func runHosts(count int, command []string) (status int, err error) {
	return runLab(command, func(ctx context.Context, l lab, lifeline *os.File) ([]string, func(), error) {
		layout, err := l.boot(ctx, count, lifeline)
		if err != nil {
			return nil, nil, err
		}
		environment, err := l.environment(layout)
		return environment, nil, err
	})
}

func (l lab) boot(ctx context.Context, count int, lifeline *os.File) (layout engine.Layout, err error) {
	layout = engine.Layout{Subnet: subnet, Domain: domain}
	for number := 1; number <= count; number++ {
		layout.Machines = append(layout.Machines, engine.Machine{Number: number})
	}
	if size := os.Getenv("LAB_DISK_GIB"); size != "" {
		if layout.DriveGiB, err = strconv.ParseInt(size, 10, 16); err != nil || layout.DriveGiB < 1 {
			return layout, fmt.Errorf("LAB_DISK_GIB is %q; want a whole number from 1", size)
		}
	}
	if layout.Root, err = engine.GuestRoot(ctx, report); err != nil {
		return layout, err
	}
	if layout.AuthorizedKey, err = writeKey(l.path("id_ed25519")); err != nil {
		return layout, err
	}
	err = errors.Join(
		os.Mkdir(l.site().Dir, 0o700),
		os.WriteFile(l.path("resolv.conf"), fmt.Appendf(nil, "nameserver %s\n", layout.Gateway()), 0o644),
		// The host's own may send look-ups to a daemon outside the lab.
		os.WriteFile(l.path("nsswitch.conf"), []byte("passwd: files\ngroup: files\nhosts: files dns\n"), 0o644),
	)
	if err != nil {
		return layout, err
	}
	if err := l.site().ApplyUntil(ctx, layout, lifeline); err != nil {
		return layout, err
	}
	return layout, l.site().Power(ctx, engine.PowerOn, layout.Machines...)
}

func writeKey(path string) (authorizedKey string, err error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return "", err
	}
	public, err := ssh.NewPublicKey(key.Public())
	if err != nil {
		return "", err
	}
	line := ssh.MarshalAuthorizedKey(public)
	err = errors.Join(os.WriteFile(path, pem.EncodeToMemory(block), 0o600), os.WriteFile(path+".pub", line, 0o644))
	return strings.TrimSpace(string(line)), err
}

func (l lab) environment(layout engine.Layout) ([]string, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var hosts []string
	for _, m := range layout.Machines {
		hosts = append(hosts, layout.Address(m).String())
	}
	// No proxy can be reached from the lab.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	return append(inherited,
		"LAB_DIR="+l.dir,
		"LAB_PROGRAM="+program,
		"LAB_HOSTS="+strings.Join(hosts, " "),
		"LAB_GATEWAY="+layout.Gateway().String(),
		"LAB_SSH_KEY="+l.path("id_ed25519"),
		// Local clusters that CMD makes need no download, and go away with the lab.
		engine.RootVariable+"="+layout.Root,
		"SLIPWAY_LOCAL_DIR="+l.path("local"),
	), nil
}
