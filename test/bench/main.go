//go:build linux

// Command bench times Slipway beside kubeadm in the lab, and counts its requests to a cloud. See docs/benchmarks.md.
//
// It drives the real programs. Within Slipway it may import whatever sets up or
// watches a trial, and never cli or lifecycle.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	oldVersion = "1.33.4"
	newVersion = "1.34.3"
)

// benchmark is one thing that both tools do.
type benchmark struct {
	name                   string
	controlPlanes, workers int
	// target is the largest share of kubeadm's time that Slipway may take, or 0 for a figure that is only reported.
	target  float64
	measure func(context.Context, *trial) (time.Duration, error)
}

var benchmarks = []benchmark{
	{"install-1+2", 1, 2, 0.8, measureInstall},
	{"install-3+2", 3, 2, 0.5, measureInstall},
	{"install-1+20", 1, 20, 0.65, measureInstall},
	{"copy-and-install-1+2", 1, 2, 0, measureCopyAndInstall},
	{"copy-and-install-3+2", 3, 2, 0, measureCopyAndInstall},
	{"upgrade-3+2", 3, 2, 0.5, measureUpgrade},
}

// Each of Slipway's runs of repeatedCase is followed by an apply with nothing to change.
const (
	repeatedCase = "install-3+2"
	repeatTarget = 0.1
)

// countingCases have no rival to be timed against.
var countingCases = []string{requestsCase, awsCase, hetznerCase, controllerCase, scaleCase}

// The names of the tools.
const (
	ours   = "slipway"
	theirs = "kubeadm"
)

// The program runs itself in a lab with one of these as its first argument.
const (
	packStage       = "--pack"
	trialStage      = "--trial"
	countStage      = "--count"
	awsStage        = "--aws"
	usageStage      = "--usage"
	controllerStage = "--controller"
	scaleStage      = "--scale"
	// The end-to-end tests use this one.
	kubeadmStage = "--kubeadm"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == packStage:
		err = packImages(ctx, args[1])
	case len(args) == 4 && args[0] == trialStage:
		err = runTrial(ctx, args[1], args[2], args[3])
	case len(args) == 1 && args[0] == countStage:
		err = countRequests(ctx)
	case len(args) == 1 && args[0] == awsStage:
		err = measureAWS(ctx)
	case len(args) > 1 && args[0] == usageStage:
		err = printUsage(ctx, args[1:])
	case len(args) == 1 && args[0] == controllerStage:
		err = measureController(ctx)
	case len(args) == 2 && args[0] == scaleStage:
		err = measureScale(ctx, args[1])
	case len(args) > 2 && args[0] == kubeadmStage:
		err = buildWithKubeadm(ctx, args[1], args[2:])
	default:
		err = compare(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(names []string) ([]benchmark, error) {
	if len(names) == 0 {
		return benchmarks, nil
	}
	var chosen []benchmark
	for _, name := range names {
		if slices.Contains(countingCases, name) {
			continue
		}
		index := slices.IndexFunc(benchmarks, func(b benchmark) bool { return b.name == name })
		if index < 0 {
			return nil, fmt.Errorf("there is no case %q; put flags first, and then any of %s", name, caseNames())
		}
		chosen = append(chosen, benchmarks[index])
	}
	return chosen, nil
}

func caseNames() string {
	var names []string
	for _, b := range benchmarks {
		names = append(names, b.name)
	}
	return strings.Join(append(names, countingCases...), ", ")
}

func compare(ctx context.Context) error {
	runs := flag.Int("runs", 3, "how often to time each tool in each case")
	only := flag.String("only", "", "time only this `tool`: slipway or kubeadm")
	verbose := flag.Bool("v", false, "show each step with its time")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: hack/bench [FLAG...] [CASE...]\nThe cases are %s.\n", caseNames())
		flag.PrintDefaults()
	}
	flag.Parse()
	chosen, err := choose(flag.Args())
	if err != nil {
		return err
	}
	tools := slices.DeleteFunc([]string{ours, theirs}, func(tool string) bool { return *only != "" && tool != *only })
	if *runs < 1 || len(tools) == 0 {
		return errors.New("-runs takes a number from 1, and -only takes slipway or kubeadm")
	}

	var results []result
	var tables []string
	// A failure in a later case does not lose the earlier ones.
	defer func() {
		printResults(os.Stdout, results)
		fmt.Print(strings.Join(append([]string{""}, tables...), "\n"))
	}()
	counts := func(name string) bool {
		return slices.Contains(tools, ours) && (flag.NArg() == 0 || slices.Contains(flag.Args(), name))
	}
	if counts(hetznerCase) {
		table, err := countHetzner(ctx)
		if err != nil {
			return fmt.Errorf("counting requests to Hetzner: %w", err)
		}
		tables = append(tables, table)
	}
	for _, c := range []struct{ name, lab, stage string }{{requestsCase, "openstack", countStage}, {awsCase, "aws", awsStage}, {controllerCase, "hosts 0", controllerStage}} {
		if !counts(c.name) {
			continue
		}
		table, err := inLab(ctx, strings.Fields(c.lab), *verbose, c.stage)
		if err != nil {
			return fmt.Errorf("the case %s: %w", c.name, err)
		}
		tables = append(tables, table)
	}

	images, err := os.MkdirTemp("/var/tmp", "slipway-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(images)
	if slices.Contains(tools, theirs) && len(chosen) > 0 {
		if _, err := inLab(ctx, hostsLab(0), *verbose, packStage, images); err != nil {
			return fmt.Errorf("packing kubeadm's images: %w", err)
		}
	}
	for _, b := range chosen {
		rows, err := timeCase(ctx, b, tools, *runs, images, *verbose)
		if err != nil {
			return err
		}
		results = append(results, rows...)
	}
	if counts(scaleCase) {
		row, table, err := timeScale(ctx, *runs, *verbose)
		if err != nil {
			return fmt.Errorf("the case %s: %w", scaleCase, err)
		}
		results, tables = append(results, row), append(tables, table)
	}
	return nil
}

// timeCase has the tools take turns to go first.
func timeCase(ctx context.Context, b benchmark, tools []string, runs int, images string, verbose bool) ([]result, error) {
	times, repeats := map[string][]time.Duration{}, []time.Duration(nil)
	for run := 1; run <= runs; run++ {
		for _, tool := range tools {
			var took, repeat time.Duration
			output, err := inLab(ctx, hostsLab(b.controlPlanes+b.workers), verbose, trialStage, b.name, tool, images)
			if err == nil {
				_, err = fmt.Sscan(output, &took, &repeat)
			}
			if err != nil {
				return nil, fmt.Errorf("%s with %s: %w", b.name, tool, err)
			}
			fmt.Fprintf(os.Stderr, "%s, run %d of %d: %s took %.1f s\n", b.name, run, runs, tool, took.Seconds())
			if times[tool] = append(times[tool], took); repeat > 0 {
				repeats = append(repeats, repeat)
			}
		}
		slices.Reverse(tools)
	}
	rows := []result{{name: b.name, target: b.target, times: times[ours], rival: theirs, rivalTimes: times[theirs]}}
	if len(repeats) > 0 {
		rows = append(rows, result{name: "no-change-3+2", target: repeatTarget, times: repeats, rival: "the install", rivalTimes: times[ours]})
	}
	return rows, nil
}

func hostsLab(machines int) []string { return []string{"hosts", strconv.Itoa(machines)} }

// inLab runs this program in a fresh lab. Unless verbose, its progress shows only on failure.
func inLab(ctx context.Context, lab []string, verbose bool, args ...string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, "hack/lab", slices.Concat(lab, []string{"--", self}, args)...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) } // so that the lab tidies up
	var progress bytes.Buffer
	if command.Stderr = &progress; verbose {
		command.Stderr = os.Stderr
	}
	output, err := command.Output()
	if err != nil {
		fmt.Fprint(os.Stderr, progress.String())
	}
	return string(output), err
}
