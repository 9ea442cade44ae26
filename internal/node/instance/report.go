//go:build linux

package instance

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/wait"
)

// healthInterval is how often a healthy machine looks at its units.
const healthInterval = 10 * time.Second

// keepReporting writes the machine's report when it changes, and well within each pull.ReportInterval.
func (a *agent) keepReporting(ctx context.Context) {
	var (
		name, failure string
		stored        []byte
		written       time.Time
	)
	write := func(report pull.Report) error {
		content, err := json.Marshal(report)
		if err != nil || bytes.Equal(content, stored) && time.Since(written) < pull.ReportInterval*2/3 {
			return err
		}
		if name == "" {
			caller, err := a.aws.Caller(ctx)
			if err != nil {
				return err
			}
			name = caller.UserID
		}
		report.Time = time.Now().UTC()
		timed, _ := json.Marshal(report) // it has just worked
		if err := a.bucket.Put(ctx, a.boot.Folder.Key(pull.Reports, name), timed); err != nil {
			name = "" // The instance may have another role by now.
			return err
		}
		stored, written = content, time.Now()
		return nil
	}
	// The least pause lets changes that come together make one report.
	for healthy := time.Now(); wait.Sleep(ctx, 500*time.Millisecond); {
		report := a.report(ctx)
		err := write(report)
		if err == nil {
			failure = ""
		} else if err.Error() != failure && ctx.Err() == nil {
			failure = err.Error()
			slog.Error("report: "+failure, "next", nextRights)
		}
		pause := healthInterval
		if faults, _ := report.Problems.Split(); err == nil && len(faults) == 0 {
			healthy = time.Now()
		} else {
			pause = backoff(healthy, 2*time.Second, healthInterval)
		}
		a.jobs.changed.sleep(ctx, pause)
	}
}

func (a *agent) report(ctx context.Context) pull.Report {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	report := pull.Report{Format: pull.Format, Instance: a.identity.Instance, Recipe: a.boot.Recipe}
	a.mu.Lock()
	keeper := a.keeper
	a.mu.Unlock()
	if keeper != nil {
		report.Answer = keeper.Answer()
	}
	report.Problems = a.jobs.list()
	var err error
	if report.Certificates, err = a.host.AllCertificates(ctx); err != nil {
		report.Problems = append(report.Problems, problem.Problem{Component: "certificates", Cause: err.Error(), Next: nextLog})
	}
	if report.Units, err = a.host.Units(ctx); err != nil {
		report.Problems = append(report.Problems, problem.Problem{Component: "systemd", Cause: err.Error(), Next: nextLog})
	}
	for _, unit := range report.Units {
		if unit.Problem == "" {
			continue
		}
		log, _ := a.host.Log(ctx, unit.Name) // the problem stands without it
		for i := range log {
			log[i] = withoutSecrets(log[i])
		}
		report.Problems = append(report.Problems, problem.Problem{
			Component: unit.Name, Cause: unit.Problem, Log: log,
			Next: "see `journalctl -u " + unit.Name + "` on the instance, or terminate it to get another",
		})
	}
	if keeper != nil {
		keeper.Describe(&report)
	}
	for i := range report.Problems {
		report.Problems[i].Host = a.identity.Instance
	}
	return report
}
