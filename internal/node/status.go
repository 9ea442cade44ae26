//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/wait"
)

const healthTimeout = 4 * time.Second

func (s *session) units(ctx context.Context, request nodeapi.UnitsRequest) ([]nodeapi.UnitStatus, error) {
	journal, err := openJournal(journalPath)
	if err != nil {
		return nil, err
	}
	units := slices.DeleteFunc(journal.Units, func(u nodeapi.Unit) bool {
		return len(request.Names) > 0 && !slices.Contains(request.Names, u.Name)
	})
	states, err := s.systemd.states(ctx, units)
	if err != nil {
		return nil, err
	}
	statuses := make([]nodeapi.UnitStatus, len(units))
	var group sync.WaitGroup
	for i, unit := range units {
		group.Go(func() {
			statuses[i].Name, statuses[i].Version = unit.Name, system.InstalledVersion(unit)
			if done(unit, states[unit.Name]) {
				return
			}
			problem := stateProblem(states[unit.Name])
			if problem != nil || request.SkipHealth {
				statuses[i].Restarts = s.restarts(ctx, unit)
			} else if unit.Health != "" {
				problem = s.checkHealth(ctx, unit)
			}
			if problem != nil {
				statuses[i].Problem = problem.Error()
			}
		})
	}
	group.Wait()
	return statuses, nil
}

func stateProblem(state dbus.UnitStatus) error {
	switch {
	case state.LoadState != "loaded":
		return fmt.Errorf("its unit is %s", state.LoadState)
	case state.SubState == "auto-restart" || state.ActiveState == "failed":
		return errors.New("it fails to run")
	case state.JobId != 0 || state.ActiveState == "activating":
		// A queued restart counts too: the process that answers now is the old one.
		return errors.New(nodeapi.Starting)
	case state.ActiveState != "active":
		return errors.New(nodeapi.Stopped)
	}
	return nil
}

func (s *session) restarts(ctx context.Context, unit nodeapi.Unit) int {
	conn, err := s.systemd.connect(ctx)
	if err != nil {
		return 0
	}
	property, err := conn.GetServicePropertyContext(ctx, serviceName(unit.Name), "NRestarts")
	if err != nil {
		return 0 // the count only ends a wait early
	}
	count, _ := property.Value.Value().(uint32)
	return int(count)
}

func (s *session) checkHealth(ctx context.Context, unit nodeapi.Unit) error {
	// Health needs no credential. A machine that only runs etcd has no HTTPS check, and no such CA.
	var transport http.RoundTripper = &http.Transport{DisableKeepAlives: true}
	if secure, err := s.transports.get(pki.KubernetesCA, ""); err == nil {
		transport = secure
	}
	return system.CheckHealth(ctx, transport, unit.Health, healthTimeout)
}

// AwaitAPI returns when the machine's own API server is ready.
func AwaitAPI(ctx context.Context) error {
	transport, err := system.Transport(pki.KubernetesCA, "")
	if err != nil {
		return err
	}
	return wait.Until(ctx, wait.Condition{What: "the API server", Limit: time.Minute, Pause: 200 * time.Millisecond, Check: func(ctx context.Context) error {
		return system.CheckHealth(ctx, transport, system.LocalURL(nodeapi.PortAPI)+"/readyz", healthTimeout)
	}})
}
