//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/cloud/local/engine"
	"github.com/slipway/slipway/test/lab/dataplane"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

const (
	// hetznerControl is on loopback, out of the machines' reach.
	hetznerControl  = "127.0.0.1:5001"
	hetznerPatience = 3 * time.Minute
)

// hetzner is the cloud of a lab: the project's own stand-in, served by its watcher.
type hetzner struct{ daemons }

func runHetzner(command []string) (status int, err error) {
	return runLab(command, func(ctx context.Context, l lab, lifeline *os.File) ([]string, func(), error) {
		h := &hetzner{daemons{lab: l, lifeline: lifeline}}
		environment, err := h.start(ctx)
		return environment, h.stop, err
	})
}

func (h *hetzner) start(ctx context.Context) ([]string, error) {
	layout, err := h.boot(ctx, 0, h.lifeline)
	if err != nil {
		return nil, err
	}
	var image string
	if os.Getenv("LAB_API_ONLY") != "1" {
		if image, err = dataplane.Image(ctx, report); err != nil {
			return nil, err
		}
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	network, err := h.site().Network(ctx)
	if err != nil {
		return nil, err
	}
	defer network.Close()
	api, description := netip.AddrPortFrom(layout.Gateway(), apiPort), os.Getenv("LAB_HETZNER_OPENAPI")
	if _, err := os.Stat(description); err != nil {
		report("LAB_HETZNER_OPENAPI names no file, so no request is checked against the API's description")
	}
	watcher, err := h.startIn(network, "watcher", []string{
		"LAB_DIR=" + h.dir, "LAB_CLOUD_ROOT=" + image, "LAB_API=" + api.String(), "LAB_HETZNER_CONTROL=" + hetznerControl,
		"LAB_HETZNER_OPENAPI=" + description, "LAB_AUTHORIZED_KEY=" + layout.AuthorizedKey,
	}, filepath.Join(filepath.Dir(program), "hetznerwatcher"))
	if err != nil {
		return nil, err
	}
	if err := awaitHetzner(ctx, network, watcher); err != nil {
		return nil, err
	}
	return h.cloudEnvironment(layout, "http://"+api.String())
}

func awaitHetzner(ctx context.Context, network *os.File, watcher *daemon) error {
	ctx, cancel := context.WithTimeout(ctx, hetznerPatience)
	defer cancel()
	for ready := false; !ready; {
		if response, err := clientIn(network).Get("http://" + hetznerControl + "/ready"); err == nil {
			_ = json.NewDecoder(response.Body).Decode(&ready) // Anything else is not yet.
			response.Body.Close()
		}
		select {
		case <-watcher.ended:
			return errors.New("the stand-in for Hetzner did not start")
		case <-ctx.Done():
			return fmt.Errorf("waiting for the dedicated servers to boot: %w. %s", ctx.Err(), watcher.lastWords())
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

func (h *hetzner) cloudEnvironment(layout engine.Layout, api string) ([]string, error) {
	environment, err := h.environment(layout)
	environment = slices.DeleteFunc(environment, func(variable string) bool {
		return slices.ContainsFunc([]string{"HCLOUD_", "HROBOT_", "ROBOT_", "SLIPWAY_STATE_STORE=", "LAB_HOSTS="}, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	var foreign, dedicated []string
	for _, address := range hetznerfake.ForeignHosts {
		foreign = append(foreign, address.String())
	}
	for _, d := range hetznerfake.DedicatedServers() {
		dedicated = append(dedicated, fmt.Sprint(d.Number))
	}
	return append(environment,
		"HCLOUD_TOKEN="+hetznerfake.Token,
		"HCLOUD_ENDPOINT="+api+"/v1",
		"HROBOT_ENDPOINT="+api+"/robot",
		"HROBOT_USER="+hetznerfake.RobotUser,
		"HROBOT_PASS="+hetznerfake.RobotPassword,
		"KOPS_STATE_STORE=file://"+h.path("state"),
		"LAB_API="+api,
		"LAB_API_LOG="+h.path("api.log"),
		"LAB_HETZNER_CONTROL=http://"+hetznerControl,
		"LAB_HOSTS="+strings.Join(foreign, " "),
		"LAB_DEDICATED="+strings.Join(dedicated, " "),
		"LAB_CLOUD_IMAGE=debian-12",
		"LAB_CLOUD_SIZE=cx23",
		"LAB_CLOUD_ZONES=fsn1",
	), err
}
