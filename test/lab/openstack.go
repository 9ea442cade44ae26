//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slipway/slipway/internal/cloud/local/engine"
	"github.com/slipway/slipway/test/lab/apiproxy"
	"github.com/slipway/slipway/test/lab/dataplane"
)

// These are as hack/openstack/python/provision.py makes them.
const (
	cloudPassword = "test-only"
	cloudRegion   = "RegionOne"
	cloudImage    = "debian-12"
)

const apiPort = 5000

// openStack is the cloud of a lab. Its services have a network namespace of their own, and the
// only way into it is the API's gateway, on the site's address.
type openStack struct {
	lab
	lifeline *os.File
	// kit is hack/openstack. Root and data are what its `prepare` has cached.
	kit, root, data string
	// api is the gateway's URL.
	api   string
	stops []func()
}

// hasCloud reports whether the lab's machines are a cloud's servers.
func (l lab) hasCloud() bool {
	_, err := os.Stat(l.path("api.log"))
	return err == nil
}

func runOpenStack(command []string) (status int, err error) {
	o := &openStack{kit: os.Getenv("LAB_OPENSTACK_KIT"), root: os.Getenv("LAB_OPENSTACK_ROOT"), data: os.Getenv("LAB_OPENSTACK_DATA")}
	if o.kit == "" || o.root == "" || o.data == "" {
		return 0, errors.New("OpenStack is not prepared; start it with `hack/lab openstack -- CMD`")
	}
	return runLab(command, func(ctx context.Context, l lab, lifeline *os.File) ([]string, func(), error) {
		o.lab, o.lifeline = l, lifeline
		environment, err := o.start(ctx)
		return environment, o.stop, err
	})
}

func (o *openStack) start(ctx context.Context) ([]string, error) {
	image, err := dataplane.Image(ctx, report)
	if err != nil {
		return nil, err
	}
	report("start OpenStack")
	services, err := o.startServices(ctx)
	if err != nil {
		return nil, err
	}
	layout, err := o.boot(ctx, 0, o.lifeline)
	if err != nil {
		return nil, err
	}
	if err := o.awaitServices(ctx, services); err != nil {
		return nil, err
	}
	network, err := o.site().Network(ctx)
	if err != nil {
		return nil, err
	}
	defer network.Close()
	if err := o.serveAPI(network, netip.AddrPortFrom(layout.Gateway(), apiPort), services); err != nil {
		return nil, fmt.Errorf("starting the API's gateway: %w", err)
	}
	if err := o.startWatcher(network, image); err != nil {
		return nil, err
	}
	return o.cloudEnvironment(layout)
}

func (o *openStack) stop() {
	for _, stop := range slices.Backward(o.stops) {
		stop()
	}
}

func (o *openStack) startServices(ctx context.Context) (*daemon, error) {
	if output, err := exec.CommandContext(ctx, "cp", "--archive", "--reflink=auto", o.data, o.path("openstack")).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("copying OpenStack's data: %w: %s", err, output)
	}
	command := exec.Command(filepath.Join(o.kit, "enter"), o.root, o.path("openstack"), "start")
	command.Stdin = o.lifeline
	command.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	services, err := o.startDaemon("OpenStack", command)
	if err == nil {
		o.stops = append(o.stops, services.stop)
	}
	return services, err
}

// awaitServices needs no deadline: the script has one for each service.
func (o *openStack) awaitServices(ctx context.Context, services *daemon) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-services.ended:
			return errors.New("OpenStack did not start")
		case <-time.After(100 * time.Millisecond):
			if _, err := os.Stat(o.path("openstack/ready")); err == nil {
				return nil
			}
		}
	}
}

func (o *openStack) serveAPI(network *os.File, address netip.AddrPort, services *daemon) error {
	inside, err := o.open(fmt.Sprintf("/proc/%d/ns/net", services.process.Pid), os.O_RDONLY)
	if err != nil {
		return err
	}
	// Appending lets a test empty the log.
	log, err := o.open(o.path("api.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	writes, err := o.open(o.path("writes"), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	var listener net.Listener
	err = engine.InNetwork(network, func() (err error) {
		listener, err = net.Listen("tcp4", address.String())
		return err
	})
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _, address string) (conn net.Conn, err error) {
		err = engine.InNetwork(inside, func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp4", address)
			return err
		})
		return conn, err
	}
	o.api = "http://" + address.String()
	server := &http.Server{
		Handler:           apiproxy.NewGateway(apiproxy.GatewayConfig{URL: o.api, Dial: dial, Log: log, Writes: writes}),
		ReadHeaderTimeout: time.Minute,
	}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	o.stops = append(o.stops, func() { server.Close() })
	return nil
}

// startWatcher starts the program beside this one that boots the cloud's servers.
func (o *openStack) startWatcher(network *os.File, image string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.Command(filepath.Join(filepath.Dir(program), "watcher"))
	command.Stdin, command.SysProcAttr = o.lifeline, &syscall.SysProcAttr{Setsid: true}
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LAB_DIR=" + o.dir, "LAB_CLOUD_IMAGE=" + cloudImage, "LAB_CLOUD_ROOT=" + image,
		"OS_AUTH_URL=" + o.api + apiproxy.AuthPath, "OS_USERNAME=admin", "OS_PASSWORD=" + cloudPassword,
		"OS_PROJECT_NAME=admin", "OS_USER_DOMAIN_NAME=Default", "OS_PROJECT_DOMAIN_NAME=Default",
	}
	return engine.InNetwork(network, func() error {
		watcher, err := o.startDaemon("watcher", command)
		if err == nil {
			o.stops = append(o.stops, watcher.stop)
		}
		return err
	})
}

// open opens a file until the cloud stops.
func (o *openStack) open(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0o644)
	if err == nil {
		o.stops = append(o.stops, func() { file.Close() })
	}
	return file, err
}

func (o *openStack) cloudEnvironment(layout engine.Layout) ([]string, error) {
	environment, err := o.environment(layout)
	if err != nil {
		return nil, err
	}
	credential, err := os.ReadFile(o.path("openstack/application-credential-id"))
	if err != nil {
		return nil, err
	}
	// Settings for another cloud must not mix with the lab's, and its state must not go to another store.
	environment = slices.DeleteFunc(environment, func(variable string) bool {
		return strings.HasPrefix(variable, "OS_") || strings.HasPrefix(variable, "SLIPWAY_STATE_STORE=")
	})
	return append(environment,
		"OS_AUTH_URL="+o.api+apiproxy.AuthPath,
		"OS_AUTH_TYPE=v3applicationcredential",
		"OS_APPLICATION_CREDENTIAL_ID="+string(credential),
		"OS_APPLICATION_CREDENTIAL_SECRET="+cloudPassword,
		"OS_REGION_NAME="+cloudRegion,
		"OS_INTERFACE=public",
		"OS_IDENTITY_API_VERSION=3",
		"KOPS_STATE_STORE=swift://clusters",
		"LAB_API="+o.api,
		"LAB_API_LOG="+o.path("api.log"),
		"LAB_CLOUD_IMAGE="+cloudImage,
		"LAB_CLOUD_SIZE=m1.medium",
		"LAB_CLOUD_ZONES=nova",
	), nil
}
