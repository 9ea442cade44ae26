//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/test/lab/simhosts"
)

// scaleCase builds clusters on simulated hosts, to see how the command line's own work grows.
const scaleCase = "scale"

const (
	fewHosts, manyHosts = 100, 1000
	scaleTarget         = 12
	scaleMebibytes      = 512
	mostLoggingIn       = 64
)

type scaleRun struct {
	simhosts.Load
	Took      time.Duration
	Mebibytes float64
}

// timeScale returns the row of times, and a table of the last runs' load with the highest memory of all.
func timeScale(ctx context.Context, runs int, verbose bool) (result, string, error) {
	times, last, sizes := map[int][]time.Duration{}, map[int]scaleRun{}, []int{fewHosts, manyHosts}
	for range runs {
		for _, hosts := range sizes {
			var run scaleRun
			output, err := inLab(ctx, hostsLab(0), verbose, scaleStage, strconv.Itoa(hosts))
			if err == nil {
				err = json.Unmarshal([]byte(output), &run)
			}
			if err != nil {
				return result{}, "", err
			}
			run.Mebibytes = max(run.Mebibytes, last[hosts].Mebibytes)
			times[hosts], last[hosts] = append(times[hosts], run.Took), run
		}
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SIMULATED HOSTS\tMEMORY\tCONNECTIONS\tLOGINS AT ONCE\tSENT TO EACH\tTARGET\tRESULT")
	for _, hosts := range sizes {
		run := last[hosts]
		fmt.Fprintf(table, "%d\t%.0f MiB\t%d\t%d\t%d KiB\t%d MiB, one connection each, %d logins at once\t%s\n",
			hosts, run.Mebibytes, run.Logins, run.MostLoggingIn, run.Received/hosts>>10, scaleMebibytes, mostLoggingIn,
			verdict(run.Mebibytes <= scaleMebibytes && run.Logins <= hosts && run.MostLoggingIn <= mostLoggingIn))
	}
	err := table.Flush()
	return result{
		name: fmt.Sprint("scale-", manyHosts), target: scaleTarget, times: times[manyHosts],
		rival: fmt.Sprint(fewHosts, " hosts"), rivalTimes: times[fewHosts],
	}, text.String(), err
}

// measureScale runs in a lab, and prints a scaleRun.
func measureScale(ctx context.Context, size string) error {
	hosts, err := strconv.Atoi(size)
	if err != nil {
		return err
	}
	fleet, err := simhosts.Start(ctx, hosts)
	if err != nil {
		return err
	}
	defer fleet.Close()
	mirror, err := simhosts.ServeMirror(ctx, os.Getenv("LAB_GATEWAY"))
	if err != nil {
		return err
	}
	home := os.Getenv("LAB_DIR")
	inventory := filepath.Join(home, "hosts.ini")
	if err := os.WriteFile(inventory, []byte(fleet.Inventory()), 0o600); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "/proc/self/exe", usageStage, "apply", "-i", inventory, "--name", clusterName, "--private-key", os.Getenv("LAB_SSH_KEY"), "--yes")
	command.Env, command.Stderr = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), assets.MirrorVariable + "=" + mirror}, os.Stderr
	began := time.Now()
	usage, err := command.Output()
	if err != nil {
		return err
	}
	run := scaleRun{Took: time.Since(began), Load: fleet.TakeLoad()}
	if fleet.Nodes() != hosts {
		return fmt.Errorf("%d of %d hosts became nodes", fleet.Nodes(), hosts)
	}
	if _, err := fmt.Sscan(string(usage), new(time.Duration), &run.Mebibytes); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(run)
}
