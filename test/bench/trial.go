//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"
)

const trialLimit = 30 * time.Minute

// tool is a way to build and upgrade a cluster.
type tool interface {
	// prepare puts a version's software and images on the hosts, and has containerd run.
	prepare(ctx context.Context, version string) error
	install(ctx context.Context, version string) error
	// build is prepare and install, on bare hosts.
	build(ctx context.Context, version string) error
	// credential returns an administrator's as soon as there is one, which may be during install.
	credential(ctx context.Context) (rest.TLSClientConfig, error)
	// addDNS adds the cluster's DNS, unless install has.
	addDNS(ctx context.Context) error
	upgrade(ctx context.Context, version string) error
}

// host is a machine of the lab.
type host struct {
	// Number is 1 for the machine m1.
	Number        int
	Name, Address string
	ControlPlane  bool
	// External makes its kubelet wait for a cloud controller.
	External bool
	// login is where SSH reaches it, if not at Address.
	login string
}

// trial is one timed run of one tool, inside a lab.
type trial struct {
	tool
	// hosts begins with the control planes.
	hosts []host
	// home is the operator's folder.
	home  string
	began atomic.Pointer[time.Time]
}

// runTrial prints the time that a tool takes for a case, and that of a repeat or 0, in nanoseconds.
func runTrial(ctx context.Context, name, toolName, images string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, trialLimit, fmt.Errorf("gave up after %s", trialLimit))
	defer cancel()
	chosen, err := choose([]string{name})
	if err != nil {
		return err
	}
	t := &trial{home: filepath.Join(os.Getenv("LAB_DIR"), "operator")}
	if err := os.Mkdir(t.home, 0o700); err != nil {
		return err
	}
	for i, address := range strings.Fields(os.Getenv("LAB_HOSTS")) {
		t.hosts = append(t.hosts, host{Number: i + 1, Name: fmt.Sprint("m", i+1), Address: address, ControlPlane: i < chosen[0].controlPlanes})
	}
	if toolName == theirs {
		t.tool, err = newKubeadm(ctx, t, images)
	} else {
		t.tool, err = newSlipway(t)
	}
	if err != nil {
		return err
	}
	var repeat time.Duration
	took, err := chosen[0].measure(ctx, t)
	if err == nil && toolName == ours && name == repeatedCase {
		repeat, err = t.timed(func() error { return t.install(ctx, newVersion) })
	}
	if err == nil {
		fmt.Println(int64(took), int64(repeat))
	}
	return err
}

func (t *trial) controlPlanes() []host {
	return slices.DeleteFunc(slices.Clone(t.hosts), func(h host) bool { return !h.ControlPlane })
}

func (t *trial) workers() []host { return t.hosts[len(t.controlPlanes()):] }

// timed returns how long some work takes.
func (t *trial) timed(work func() error) (time.Duration, error) {
	// Writing back the software that was just copied would slow etcd.
	home, err := os.Open(t.home)
	if err != nil {
		return 0, err
	}
	defer home.Close()
	if err := unix.Syncfs(int(home.Fd())); err != nil {
		return 0, err
	}
	began := time.Now()
	t.began.Store(&began)
	defer t.began.Store(nil)
	err = work()
	return time.Since(began), err
}

// say shows a step, with the time of day, and the clock's reading while it runs.
func (t *trial) say(format string, values ...any) {
	reading := "-"
	if began := t.began.Load(); began != nil {
		reading = fmt.Sprintf("%.1f", time.Since(*began).Seconds())
	}
	fmt.Fprintf(os.Stderr, "%s %6s  %s\n", time.Now().Format(time.TimeOnly), reading, fmt.Sprintf(format, values...))
}

// relay shows each line of a program's output as it comes.
func (t *trial) relay(prefix string, output io.Reader) error {
	for reader := bufio.NewReader(output); ; {
		line, err := reader.ReadString('\n')
		if line = strings.TrimRight(line, "\n"); line != "" {
			t.say("%s%s", prefix, line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// operate runs a program as an operator who has no settings of their own.
func (t *trial) operate(ctx context.Context, program string, args ...string) error {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = []string{"HOME=" + t.home, "PATH=" + os.Getenv("PATH"), "SLIPWAY_ASSETS=" + os.Getenv("SLIPWAY_ASSETS")}
	output, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		return err
	}
	if err := errors.Join(t.relay("", output), command.Wait()); err != nil {
		return fmt.Errorf("%s: %w", command, err)
	}
	return nil
}

// together does some things at once, and stops at the first failure.
func together(ctx context.Context, jobs ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, job := range jobs {
		group.Go(func() error { return job(ctx) })
	}
	return group.Wait()
}

func onEach(ctx context.Context, hosts []host, do func(context.Context, host) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, h := range hosts {
		group.Go(func() error { return do(ctx, h) })
	}
	return group.Wait()
}
