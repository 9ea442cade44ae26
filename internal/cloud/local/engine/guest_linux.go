package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// guest is a machine as its supervisor sees it.
type guest struct {
	name    string
	site    Site
	disk    disk
	cgroups cgroups
	// furnish adds to a fresh disk what makes this machine differ from others.
	furnish func(root string) error
	// plug connects the machine before its first process starts. unplug undoes that, if there is anything to undo.
	plug   func(pid int) error
	unplug func() error
	on     atomic.Bool

	mutex   sync.Mutex
	mounted bool
	// init is the machine's PID 1 while it is on.
	init *os.Process
}

func (g *guest) power(action PowerAction, root string) error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	switch action {
	case PowerOff:
		if g.disk.drive != nil {
			return errors.Join(g.cutPower(), g.disk.drive.cut(), g.release())
		}
		return g.cutPower()
	case powerRelease:
		return g.release()
	case PowerWipe:
		if err := g.release(); err != nil {
			return err
		}
		if err := g.disk.erase(); err != nil {
			return err
		}
	case PowerOn:
	default:
		return fmt.Errorf("unknown power action %q", action)
	}
	if g.init != nil {
		return nil
	}
	if !g.mounted {
		if err := g.disk.create(root, g.furnish); err != nil {
			return fmt.Errorf("creating its disk: %w", err)
		}
		if err := errors.Join(g.disk.drive.flush(), g.disk.mount(root)); err != nil {
			return err
		}
		g.mounted = true
	}
	return g.boot()
}

func (g *guest) release() error {
	if err := g.cutPower(); err != nil {
		return err
	}
	if g.mounted {
		if err := g.disk.unmount(); err != nil {
			return err
		}
		g.mounted = false
	}
	return nil
}

func (g *guest) boot() (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, g.cutPower())
		}
	}()
	bundle := g.site.path("run", g.name)
	config, err := json.Marshal(containerSpec(g.disk, g.cgroups.runcPath(g.name), g.site.path("run", "firmware")))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(bundle, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o600); err != nil {
		return err
	}
	pidFile := filepath.Join(bundle, "pid")
	if err := g.runc("create", "--bundle", bundle, "--pid-file", pidFile); err != nil {
		return err
	}
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return err
	}
	// runc has ended, so the supervisor, being PID 1, is now this process's parent.
	if g.init, err = os.FindProcess(pid); err != nil {
		return err
	}
	go g.watch(g.init)
	if err := g.plug(pid); err != nil {
		return err
	}
	g.on.Store(true)
	return g.runc("start")
}

// watch finishes a shutdown or reboot that the machine began itself.
func (g *guest) watch(init *os.Process) {
	state, err := init.Wait()
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.init != init {
		return
	}
	slog.Info("machine stopped", "machine", g.name, "state", state.String())
	err = errors.Join(err, g.cutPower())
	// In a PID namespace, the kernel reports a reboot as death by SIGHUP.
	if err == nil && state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGHUP {
		err = g.boot()
	}
	if err != nil {
		slog.Error("machine stays off", "machine", g.name, "cause", err)
	}
}

// cutPower pulls the cable first, so that no peer hears the sockets close.
func (g *guest) cutPower() error {
	g.on.Store(false)
	if err := g.unplug(); err != nil {
		return fmt.Errorf("removing its link: %w", err)
	}
	if g.init != nil {
		_ = g.init.Kill() // fails only when it has ended
		g.init = nil
	}
	err := waitFor(context.Background(), "its processes to end", stopLimit, func(context.Context) error {
		return g.cgroups.remove(g.name)
	})
	if err != nil {
		return err
	}
	// The bundle holds runc's state too, and nothing else is left of the container.
	return RemoveTree(g.site.path("run", g.name))
}

// runc writes to a file, since the machine inherits the output and would keep a pipe open.
func (g *guest) runc(args ...string) error {
	console, err := os.OpenFile(g.disk.path("console.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	command := g.runcCommand(ctx, append(args, g.name)...)
	command.Stdout, command.Stderr = console, console
	if err := command.Run(); err != nil {
		return fmt.Errorf("runc %s: %w; %s", args[0], err, logTail(console.Name()))
	}
	return nil
}

func (g *guest) runcCommand(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "runc", append([]string{"--root", g.site.path("run", g.name, "state")}, args...)...)
}
