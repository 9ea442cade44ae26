package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/plan"
)

func (a *app) printPreview(p *lifecycle.Preview) {
	state := ""
	if p.New {
		state = ", new"
	}
	a.printf("Cluster %s (Kubernetes %s%s)\n\n", p.Cluster, p.KubernetesVersion, state)
	rows := [][]string{{"NAME", "ADDRESS", "ROLES", "ACTION"}}
	for _, h := range p.Hosts {
		rows = append(rows, []string{h.Name, cmp.Or(h.Address, "-"), roleList(h.Roles), string(h.Action)})
	}
	if p.Fleet != nil {
		a.printGroupChanges(p.Fleet.Groups)
	} else {
		a.table(rows)
	}
	a.printChanges(p)
	a.printPrice(p.Price)
	a.printNotes(p.Notes)
	if p.HasChanges() {
		a.printf("\nNothing was changed. Add --yes to make these changes.\n")
	} else if p.Fleet != nil && len(p.Waiting) > 0 {
		a.printf("\nNo changes to the resources. These %s", rollAdvice(p))
	} else {
		a.printf("\nNo changes: the cluster matches its spec.\n")
	}
}

func (a *app) printPrice(price *cloud.Price) {
	if price == nil {
		return
	}
	var lines []string
	for _, item := range price.Items {
		lines = append(lines, fmt.Sprintf("%8.2f  %d x %s", item.Net, item.Count, item.What))
	}
	a.list(fmt.Sprintf("\nWhat is created costs %.2f %s a month (%.2f with VAT), without extra traffic:", price.Net, price.Currency, price.Gross), lines)
}

// printChanges shows hosts with the same changes together.
func (a *app) printChanges(p *lifecycle.Preview) {
	a.list("\nCloud:", a.cloudLines(p.Cloud))
	a.list("\nCluster:", p.Changes)
	var texts []string
	hosts := map[string][]string{}
	for _, h := range p.Hosts {
		text := strings.Join(a.changeLines(h), "\n  ")
		if hosts[text] = append(hosts[text], h.Name); len(hosts[text]) == 1 && text != "" {
			texts = append(texts, text)
		}
	}
	for _, text := range texts {
		a.list("\n"+strings.Join(hosts[text], ", ")+":", []string{text})
	}
}

// cloudLines leaves out the fields of what is created, unless the user asks for detail.
func (a *app) cloudLines(changes []plan.Change) (lines []string) {
	for _, change := range changes {
		line := string(change.Action) + " " + change.String()
		if change.Reason != "" {
			line += ": " + change.Reason
		}
		if lines = append(lines, line); change.Action != plan.Create || a.verbosity > 0 {
			for _, field := range change.Fields {
				lines = append(lines, "  "+describeDifference(field))
			}
		}
	}
	return lines
}

func describeDifference(d plan.Difference) string {
	switch {
	case d.From != "":
		return d.Name + ": " + d.From + " -> " + cmp.Or(d.To, "(none)")
	case d.To != "":
		return d.Name + ": " + d.To
	}
	return d.Name
}

func (a *app) changeLines(h lifecycle.HostChanges) []string {
	lines := slices.Clone(h.Changes)
	if h.Action == lifecycle.ActionCreate && a.verbosity == 0 {
		// Every new host gets dozens of these.
		lines = slices.DeleteFunc(lines, func(line string) bool {
			return strings.HasPrefix(line, "write ") || strings.HasPrefix(line, "issue ") || strings.HasPrefix(line, "copy ")
		})
	}
	if h.Drain {
		lines = append(lines, "drain its pods first")
	}
	if len(h.Replace) > 0 {
		h.Causes = nil
		for _, reason := range h.Replace {
			lines = append(lines, "because of "+describeDifference(reason))
		}
	}
	for _, part := range []struct {
		verb  string
		items []string
	}{{"start", h.Start}, {"restart", h.Restart}, {"because of", h.Causes}} {
		if len(part.items) > 0 {
			lines = append(lines, part.verb+" "+strings.Join(part.items, ", "))
		}
	}
	return lines
}

func (a *app) printNotes(notes []string) {
	if len(notes) > 0 {
		a.printf("\n%s\n", strings.Join(notes, "\n"))
	}
}

func (a *app) printOutcome(p *lifecycle.Preview, prepareOnly bool) {
	switch {
	case p.Fleet != nil && !p.Fleet.Validated:
		a.printFleetOutcome(p)
	case !p.HasChanges():
		a.printf("No changes: cluster %s matches its spec, and nothing was restarted.\n", p.Cluster)
	case len(p.Waiting) > 0 && slices.ContainsFunc(p.Hosts, func(h lifecycle.HostChanges) bool { return len(h.Replace) > 0 }):
		a.printf("Cluster %s has the changes that interrupt nothing. These need a new server or a restart for the rest: %s.\nRoll them with `slipway rolling-update cluster --name %[1]s --yes`.\n",
			p.Cluster, strings.Join(p.Waiting, ", "))
	case len(p.Waiting) > 0:
		a.printf("Cluster %s has the changes that interrupt nothing. These hosts need a restart for the rest: %s.\nRestart them in turn with `slipway rolling-update cluster --name %[1]s --yes`.\n",
			p.Cluster, strings.Join(p.Waiting, ", "))
	case prepareOnly:
		a.printf("The hosts of cluster %s have the software for Kubernetes %s.\n", p.Cluster, p.KubernetesVersion)
	default:
		a.printf("Cluster %s is ready, with Kubernetes %s.\n", p.Cluster, p.KubernetesVersion)
		if !p.New {
			a.printChanges(p)
		}
	}
}

func (a *app) printContext(c *lifecycle.Context) {
	a.printf("kubectl now uses the context %s in %s, which leads to %s.\n", c.Name, c.File, c.Server)
}
