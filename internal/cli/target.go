package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/state"
)

// targetFlag is the value of --target.
type targetFlag state.Target

func (t *targetFlag) Type() string   { return "target" }
func (t *targetFlag) String() string { return string(cmp.Or(state.Target(*t), state.TargetDirect)) }

func (t *targetFlag) Set(text string) error {
	if target := state.Target(text); target != state.TargetDirect && target != state.TargetTerraform {
		return errors.New("it is direct or terraform")
	}
	*t = targetFlag(text)
	return nil
}

func addTargetFlags(command *cobra.Command, f *changeFlags) {
	command.Flags().Var(&f.target, "target", "who makes the resources: direct, or on AWS terraform, which needs no --yes")
	command.Flags().StringVar(&f.out, "out", "", "the `folder` for Terraform's files (default "+lifecycle.DefaultTerraformFolder+")")
}

// Renders reports whether the command is to write Terraform's files.
func (f changeFlags) Renders() bool { return state.Target(f.target) == state.TargetTerraform }

// withTarget puts --target and --out into the options. As in kOps, --out alone has no effect.
func (a *app) withTarget(f changeFlags) changeFlags {
	switch {
	case f.Renders():
		f.TerraformFolder, f.Execute, f.Hold = cmp.Or(f.out, lifecycle.DefaultTerraformFolder), true, true
	case f.out != "":
		a.progress().Warn("--out has no effect without --target terraform")
	}
	return f
}

func (a *app) printGroupChanges(groups []lifecycle.GroupChanges) {
	rows := [][]string{{"GROUP", "ROLE", "MIN", "MAX", "INSTANCES", "OUTDATED", "ACTION"}}
	for _, g := range groups {
		action := string(g.Action)
		if g.Action == lifecycle.ActionReplace {
			action = "roll"
		}
		rows = append(rows, []string{g.Name, cmp.Or(string(g.Role), "-"), strconv.Itoa(g.Min), strconv.Itoa(g.Max), strconv.Itoa(g.Instances), strconv.Itoa(len(g.Outdated)), action})
	}
	a.table(rows)
}

// rollAdvice is empty if no group has an outdated instance.
func rollAdvice(p *lifecycle.Preview) string {
	var groups []string
	for _, g := range p.Fleet.Groups {
		if len(g.Outdated) > 0 {
			groups = append(groups, g.Name)
		}
	}
	if len(groups) == 0 || len(p.Waiting) == 0 {
		return ""
	}
	return fmt.Sprintf("groups need a rolling update: %s.\nRoll them with `slipway rolling-update cluster --name %s --yes`.\n", strings.Join(groups, ", "), p.Cluster)
}

// printFleetOutcome is printOutcome for an update on AWS that has not waited for the machines.
func (a *app) printFleetOutcome(p *lifecycle.Preview) {
	these := "These "
	switch fleet := p.Fleet; {
	case fleet.Target == state.TargetTerraform && fleet.FilesChanged:
		a.printf("Terraform's files for cluster %s are written to %s. Nothing changes for the cluster until `terraform apply`.\n", p.Cluster, fleet.Folder)
		these = "After that, these "
	case fleet.Target == state.TargetTerraform:
		a.printf("Terraform's files for cluster %s in %s are up to date.\n", p.Cluster, fleet.Folder)
		these = "Once they are applied, these "
	case !p.HasChanges():
		a.printf("No changes: the resources of cluster %s match its spec.\n", p.Cluster)
	case p.New:
		a.printf("Cluster %s has its resources, and its machines are starting.\nWait for it with `slipway validate cluster --name %[1]s --wait 10m`.\n", p.Cluster)
	default:
		a.printf("The resources of cluster %s now match its spec.\n", p.Cluster)
		a.printChanges(p)
	}
	if advice := rollAdvice(p); advice != "" {
		a.printf("%s%s", these, advice)
	}
}
