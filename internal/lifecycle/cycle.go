package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/wait"
)

const (
	execLimit   = time.Hour
	rebootLimit = 20 * time.Minute
)

// describe says what happens to a cycled host. The command itself may hold a secret.
func (o RollOptions) describe() (steps []string) {
	if o.Exec != "" {
		steps = append(steps, "run the command of --exec")
	}
	switch {
	case o.Reboot && o.IfRequired && o.Exec != "":
		steps = append(steps, "reboot, if its system then asks for it")
	case o.Reboot:
		steps = append(steps, "reboot")
	case o.Force:
		steps = append(steps, "restart all its services")
	}
	return steps
}

// chooseCycled marks the hosts that the user wants drained and restarted though their config stands.
func (a *application) chooseCycled(ctx context.Context) error {
	o := a.Roll
	return failed(ctx, "asking the hosts whether they need a reboot", survey(a.where((*host).isChosen, (*host).isRunning, not((*host).isOutdated)), func(h *host) problem.List {
		var err error
		if h.cycled = o.Force || a.forced && h.Existing || o.Exec != "" || o.Reboot && !o.IfRequired; !h.cycled && o.Reboot {
			h.cycled, err = rebootRequired(ctx, h)
		}
		if err != nil {
			return h.fault("system", err, "")
		}
		return nil
	}))
}

// rebootRequired asks in the way of each family of distributions.
func rebootRequired(ctx context.Context, h *host) (bool, error) {
	const script = `if [ -e /run/reboot-required ]; then echo yes
elif command -v needs-restarting >/dev/null; then needs-restarting -r >/dev/null || echo yes
elif command -v dnf >/dev/null; then echo "needs-restarting is missing; install dnf-utils" >&2; exit 1
fi`
	answer, err := h.conn.Run(ctx, nil, "sh", "-c", script)
	return strings.TrimSpace(string(answer)) == "yes", err
}

// cycle drains each marked host, runs the user's command, and reboots it or restarts its services.
func (a *application) cycle(ctx context.Context) error {
	for i, batch := range a.batches(a.where(func(h *host) bool { return h.cycled }), true) {
		err := a.disturb(ctx, batch, disturbance{
			what: "everything", stage: stageNode, first: i == 0, drains: everyHost, stops: unitNames, prepare: a.runCommand, act: a.cycleHost,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func unitNames(h *host) (all []string) {
	for _, unit := range h.config.Units {
		all = append(all, unit.Name)
	}
	return all
}

func (a *application) runCommand(ctx context.Context, h *host) problem.List {
	if a.Roll.Exec == "" {
		return nil
	}
	a.Display.Host(h.Name, "running the command")
	ctx, cancel := context.WithTimeoutCause(ctx, execLimit, fmt.Errorf("it did not end in %s", execLimit))
	defer cancel()
	// On standard input, where no other user of the host can read it.
	output, err := h.conn.Run(ctx, strings.NewReader(a.Roll.Exec), "sh", "-c", `eval "$(cat)"`)
	if len(output) > 0 {
		a.Display.Detail("%s: %s", h.Name, output)
	}
	if err != nil {
		return h.fault("--exec", err, "the node stays cordoned; mend it, then run the same command again")
	}
	return nil
}

func (a *application) cycleHost(ctx context.Context, h *host) (found problem.List) {
	defer func() { a.hostDone(h, found) }()
	reboot := a.Roll.Reboot
	if reboot && a.Roll.IfRequired {
		var err error
		if reboot, err = rebootRequired(ctx, h); err != nil {
			return h.fault("system", err, "")
		}
	}
	switch {
	case reboot:
		return a.reboot(ctx, h)
	case a.Roll.Force, a.forced:
		a.Display.Host(h.Name, "restarting its services")
		return a.push(ctx, h, nodeapi.Apply{Config: h.config, Restart: unitNames(h)})
	}
	return nil
}

func (a *application) reboot(ctx context.Context, h *host) problem.List {
	a.Display.Host(h.Name, "rebooting")
	bootID := func(ctx context.Context) (string, error) {
		id, err := h.conn.Run(ctx, nil, "cat", "/proc/sys/kernel/random/boot_id")
		return string(id), err
	}
	before, err := bootID(ctx)
	if err == nil {
		// The connection may well end before the command does.
		if _, failure := h.conn.Run(ctx, nil, "systemctl", "reboot"); failure != nil {
			if exit, ok := errors.AsType[*remote.ExitError](failure); ok && exit.Status < 128 {
				err = failure
			}
		}
	}
	if err == nil {
		err = wait.Until(ctx, wait.Condition{
			What: h.Name + " to boot", Limit: rebootLimit, Report: a.Display.Waiting,
			Check: func(ctx context.Context) error {
				if a.logIn(ctx, h); h.down != nil {
					return errors.New(h.down.Cause)
				}
				now, err := bootID(ctx)
				if err == nil && now == before {
					err = errors.New("it has not gone down yet")
				}
				return err
			},
		})
	}
	if err != nil {
		return h.fault("reboot", err, "look at the host's console; when it is back, `slipway apply` lets pods in again")
	}
	if found := a.installAgent(ctx, h); found != nil {
		return found
	}
	return a.lockHost(ctx, h)
}
