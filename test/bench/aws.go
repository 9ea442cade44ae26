//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/route53"

	"github.com/slipway/slipway/test/lab/awsproxy"
)

// awsCase measures what the command line asks of AWS, and of the machine that it runs on.
const awsCase = "aws"

const (
	awsZone    = "example.com"
	awsCluster = "bench." + awsZone
	// awsImage boots nothing, so that only the command makes requests.
	awsImage = "111122223333/inert"

	mostToCreate, mostToUpdate = 220, 60
	// kOps 1.36 takes at least 2 CPU seconds and about 120 MiB. These are half of that.
	mostCPU       = time.Second
	mostMebibytes = 60
	updateRuns    = 5
)

// cost is what one command took.
type cost struct {
	requests, writes int
	cpu              time.Duration
	mebibytes        float64
}

// worst returns the highest of each figure.
func (c cost) worst(other cost) cost {
	return cost{max(c.requests, other.requests), max(c.writes, other.writes), max(c.cpu, other.cpu), max(c.mebibytes, other.mebibytes)}
}

func printCosts(to io.Writer, create, update cost) {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "AWS, 3+2 WITH A BASTION\tREQUESTS\tWRITES\tCPU\tMEMORY\tTARGET\tRESULT")
	row := func(name string, c cost, target string, met bool) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%.2f s\t%.0f MiB\t%s\t%s\n", name, c.requests, c.writes, c.cpu.Seconds(), c.mebibytes, target, verdict(met))
	}
	row("create", create, fmt.Sprintf("%d requests", mostToCreate), create.requests <= mostToCreate)
	row("no-change update", update, fmt.Sprintf("%d requests, no write, %s, %d MiB", mostToUpdate, mostCPU, mostMebibytes),
		update.requests <= mostToUpdate && update.writes == 0 && update.cpu <= mostCPU && update.mebibytes <= mostMebibytes)
}

// measureAWS runs in the AWS lab.
func measureAWS(ctx context.Context) error {
	home, err := os.MkdirTemp("", "slipway-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return err
	}
	if _, err := route53.NewFromConfig(settings).CreateHostedZone(ctx, &route53.CreateHostedZoneInput{Name: new(awsZone), CallerReference: new(awsCluster)}); err != nil {
		return err
	}
	front, err := awsproxy.Start(os.Getenv("LAB_API"), awsproxy.Options{})
	if err != nil {
		return err
	}
	defer front.Close()

	size := os.Getenv("LAB_CLOUD_SIZE")
	create, err := costOf(ctx, front, home, "create", "--cloud", "aws", "--zones", os.Getenv("LAB_CLOUD_ZONES"), "--image", awsImage,
		"--control-plane-count=3", "--node-count=2", "--control-plane-size", size, "--node-size", size, "--kubernetes-version", newVersion,
		"--topology", "private", "--bastion", "--dns", "public", "--networking", "builtin", "--ssh-public-key", os.Getenv("LAB_SSH_KEY")+".pub")
	if err != nil {
		return err
	}
	var update cost
	for range updateRuns {
		one, err := costOf(ctx, front, home, "update")
		if err != nil {
			return err
		}
		update = update.worst(one)
	}
	printCosts(os.Stdout, create, update)
	return nil
}

// costOf runs `slipway VERB cluster --yes`.
func costOf(ctx context.Context, front *awsproxy.Front, home, verb string, flags ...string) (cost, error) {
	front.Reset()
	self, err := os.Executable()
	if err != nil {
		return cost{}, err
	}
	command := exec.CommandContext(ctx, self, append([]string{usageStage, verb, "cluster", "--name", awsCluster, "--yes"}, flags...)...)
	command.Env = append(os.Environ(), "AWS_ENDPOINT_URL="+front.URL, "KUBECONFIG="+filepath.Join(home, "kubeconfig"))
	command.Stderr = os.Stderr
	usage, err := command.Output()
	if err != nil {
		return cost{}, fmt.Errorf("slipway %s: %w", verb, err)
	}
	counts := map[string]int{}
	for _, r := range front.Requests() {
		counts[r.Service+" "+r.Action]++
	}
	for _, action := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(os.Stderr, "%s: %3d %s\n", verb, counts[action], action)
	}
	c := cost{requests: len(front.Requests()), writes: len(front.Writes())}
	_, err = fmt.Sscan(string(usage), &c.cpu, &c.mebibytes)
	return c, err
}

// printUsage runs the command line, and prints its CPU time and peak memory. It is a process of its
// own, since Linux counts a parent's peak into its child's, and the front has held whole uploads.
func printUsage(ctx context.Context, args []string) error {
	command := exec.CommandContext(ctx, "slipway", args...)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	if err := command.Run(); err != nil {
		return err
	}
	state := command.ProcessState
	usage, _ := state.SysUsage().(*syscall.Rusage)
	fmt.Println(int64(state.UserTime()+state.SystemTime()), float64(usage.Maxrss)/1024)
	return nil
}
