//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

// daemon is a process that runs for as long as the lab.
type daemon struct {
	name, log string
	process   *os.Process
	ended     chan struct{}
	stopping  atomic.Bool
}

// startDaemon starts a command with its output in the lab's NAME.log.
func (l lab) startDaemon(name string, command *exec.Cmd) (*daemon, error) {
	d := &daemon{name: name, log: l.path(strings.ToLower(name) + ".log"), ended: make(chan struct{})}
	log, err := os.Create(d.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	d.process = command.Process
	go func() {
		defer close(d.ended)
		if err := command.Wait(); !d.stopping.Load() {
			report(fmt.Sprintf("%s has ended (%v). %s", name, err, d.lastWords()))
		}
	}()
	return d, nil
}

func (d *daemon) lastWords() string {
	output, err := os.ReadFile(d.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return "Its log ends with:\n" + strings.Join(lines[max(0, len(lines)-20):], "\n")
}

// stop kills the process and waits for its end.
func (d *daemon) stop() {
	d.stopping.Store(true)
	_ = d.process.Kill() // it may have ended
	<-d.ended
}

// daemons are those of a cloud that runs in the lab's own network namespace.
type daemons struct {
	lab
	lifeline *os.File
	started  []*daemon
}

func (all *daemons) startIn(network *os.File, name string, environment []string, program string, arguments ...string) (d *daemon, err error) {
	command := exec.Command(program, arguments...)
	command.Stdin, command.SysProcAttr = all.lifeline, &syscall.SysProcAttr{Setsid: true}
	command.Env = slices.Concat(environment, []string{"PATH=" + os.Getenv("PATH")})
	err = engine.InNetwork(network, func() (err error) {
		if d, err = all.startDaemon(name, command); err == nil {
			all.started = append(all.started, d)
		}
		return err
	})
	return d, err
}

func (all *daemons) stop() {
	for _, d := range slices.Backward(all.started) {
		d.stop()
	}
}

// clientIn returns an HTTP client whose connections start in a network namespace.
func clientIn(network *os.File) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (conn net.Conn, err error) {
			err = engine.InNetwork(network, func() (err error) {
				conn, err = new(net.Dialer).DialContext(ctx, "tcp4", address)
				return err
			})
			return conn, err
		},
	}}
}
