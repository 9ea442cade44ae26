//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// result is a row of the table: Slipway's times, beside those of a rival.
type result struct {
	name, rival       string
	times, rivalTimes []time.Duration
	// target is the largest ratio that is wanted, or 0.
	target float64
}

func printResults(to io.Writer, results []result) {
	if len(results) == 0 {
		return
	}
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "CASE\tSLIPWAY\tBESIDE\tITS TIME\tRATIO\tTARGET\tRESULT")
	for _, r := range results {
		ratio, target, outcome := "-", "-", "-"
		if r.target > 0 {
			target = fmt.Sprintf("%.2f", r.target)
		}
		if len(r.times) > 0 && len(r.rivalTimes) > 0 {
			share := median(r.times).Seconds() / median(r.rivalTimes).Seconds()
			if ratio = fmt.Sprintf("%.2f", share); r.target > 0 {
				outcome = verdict(share <= r.target)
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.name, describe(r.times), r.rival, describe(r.rivalTimes), ratio, target, outcome)
	}
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// describe gives the median, and the range.
func describe(times []time.Duration) string {
	if len(times) == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f s (%.1f-%.1f)", median(times).Seconds(), slices.Min(times).Seconds(), slices.Max(times).Seconds())
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
