package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/state"
)

const (
	// reportLimit is the size of the largest report that is read.
	reportLimit = 256 << 10
	// reportEntries and reportText limit each list and each line of a report.
	reportEntries, reportText = 50, 2000
	// parallelObjects is how many objects are read or written at once.
	parallelObjects = 8
)

// fleetReports returns what the instances with these IDs say of themselves, by ID. One that has
// written no report is left out, and a report that cannot be read has that as its problem.
// Time is the bucket's, and all text is safe to print.
func (r *run) fleetReports(ctx context.Context, instances []string) (map[string]pull.Report, error) {
	if err := r.signInFleet(ctx); err != nil || len(instances) == 0 {
		return nil, err
	}
	objects, err := r.fleet.folder.List(ctx, pull.Reports)
	if err != nil {
		return nil, fmt.Errorf("listing the machines' reports: %w", err)
	}
	objects = newestReports(objects, instances)
	read := make([]*pull.Report, len(objects))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelObjects)
	for i, object := range objects {
		group.Go(func() error {
			data, err := r.fleet.folder.Get(groupCtx, pull.Reports, object.Name, reportLimit)
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case err != nil && !errors.Is(err, state.ErrTooLarge):
				return fmt.Errorf("reading the report of %s: %w", reporter(object), err)
			}
			read[i] = new(decodeReport(object, data))
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	reports := map[string]pull.Report{}
	for _, report := range read {
		if report != nil {
			reports[report.Instance] = *report
		}
	}
	return reports, nil
}

// reporter returns the ID of the only instance that may write the object.
func reporter(object state.Object) string {
	_, instance, _ := strings.Cut(object.Name, ":")
	return instance
}

// newestReports keeps one for each wanted instance, which has several if its role was made anew.
func newestReports(objects []state.Object, instances []string) (newest []state.Object) {
	slices.SortStableFunc(objects, func(a, b state.Object) int { return b.Modified.Compare(a.Modified) })
	wanted := map[string]bool{}
	for _, id := range instances {
		wanted[id] = id != ""
	}
	for _, object := range objects {
		if id := reporter(object); wanted[id] {
			newest, wanted[id] = append(newest, object), false
		}
	}
	return newest
}

// decodeReport trusts nothing in the data: root on a worker can write anything there.
func decodeReport(object state.Object, data []byte) pull.Report {
	var report pull.Report
	switch err := json.Unmarshal(data, &report); {
	case report.Format > pull.Format:
		report = pull.Report{Problems: problem.List{{Component: "slipway-node", Cause: "its report is of a newer format", Next: "upgrade Slipway"}}}
	case err != nil || report.Format < 1:
		report = pull.Report{Problems: problem.List{{Component: "slipway-node", Cause: "its report is damaged or too large", Next: "replace the instance if that lasts"}}}
	}
	report.Instance, report.Time, report.Recipe = reporter(object), object.Modified, printable(report.Recipe)
	report.Problems, report.Units = firstEntries(report.Problems), firstEntries(report.Units)
	for i := range report.Problems {
		p := &report.Problems[i]
		p.Host, p.Component, p.Cause, p.Next, p.Log = report.Instance, printable(p.Component), printable(p.Cause), printable(p.Next), firstEntries(p.Log)
		for j, line := range p.Log {
			p.Log[j] = printable(line)
		}
	}
	for i := range report.Units {
		u := &report.Units[i]
		u.Name, u.Version, u.Problem = printable(u.Name), printable(u.Version), printable(u.Problem)
	}
	if answer := report.Answer; answer != nil {
		answer.Result, answer.Error = printable(answer.Result), printable(answer.Error)
	}
	for name := range report.Certificates {
		if name != printable(name) {
			delete(report.Certificates, name)
		}
	}
	return report
}

func firstEntries[T any](list []T) []T { return list[:min(len(list), reportEntries)] }

// printable makes one line of limited length, which cannot steer a terminal.
func printable(text string) string {
	if len(text) > reportText {
		text = text[:reportText] + "..."
	}
	return strings.Map(func(c rune) rune {
		switch {
		case unicode.IsSpace(c):
			return ' '
		case !unicode.IsPrint(c):
			return -1
		}
		return c
	}, text)
}
