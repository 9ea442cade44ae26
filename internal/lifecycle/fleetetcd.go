package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/state"
)

// voters returns the reports of the instances whose members are part of a quorum, the leader's last.
func voters(reports map[string]pull.Report) []pull.Report {
	var followers, leader []pull.Report
	for _, id := range slices.Sorted(maps.Keys(reports)) {
		switch etcd := reports[id].Etcd; {
		case etcd == nil || !etcd.Quorum:
		case slices.ContainsFunc(etcd.Members, func(m pull.EtcdMember) bool { return m.Leader && m.Name == etcd.Member }):
			leader = append(leader, reports[id])
		default:
			followers = append(followers, reports[id])
		}
	}
	return append(followers, leader...)
}

func (r *run) noQuorumOnFleet() problem.List {
	return problem.List{{
		Component: nodeconfig.UnitEtcd, Cause: "no member is part of a quorum",
		Next: "`slipway validate cluster --name " + r.name + "` shows why; if most of its volumes are lost, run " + r.command("restore cluster --backup latest"),
	}}
}

// spareFault is etcdCanSpare by the reports of the members that vote, of which there must be one.
func spareFault(voting []pull.Report, id string) problem.List {
	members, others := countVoters(voting[0]), 0
	for _, report := range voting {
		if report.Instance != id {
			others++
		}
	}
	if needed := min(members/2+1, members-1); others < needed {
		return problem.List{{
			Host: id, Component: nodeconfig.UnitEtcd,
			Cause: fmt.Sprintf("without it etcd would lose its quorum: %d of the other %d members are healthy, and %d are needed", others, members-1, needed),
			Next:  "first mend or replace the control-plane instances that `slipway validate cluster` finds fault with",
		}}
	}
	return nil
}

func countVoters(report pull.Report) (n int) {
	for _, m := range report.Etcd.Members {
		if !m.Learner {
			n++
		}
	}
	return n
}

// etcdCanSpareInstance waits until the other members would keep a quorum.
func (r *run) etcdCanSpareInstance(ctx context.Context, id string) error {
	return r.await(ctx, "etcd to be able to spare "+id, spareLimit, nil, func(ctx context.Context) problem.List {
		reports, err := r.rollCall(ctx)
		if err != nil {
			return problem.List{{Component: "AWS", Cause: err.Error()}}
		}
		if voting := voters(reports); len(voting) > 0 {
			return spareFault(voting, id)
		}
		return r.noQuorumOnFleet()
	})
}

// backUpFleet has a member put a backup in the state store, and reads it back from there.
func (r *run) backUpFleet(ctx context.Context, kind backup.Kind) (*Backup, error) {
	reports, err := r.rollCall(ctx)
	if err != nil {
		return nil, err
	}
	voting := voters(reports)
	if len(voting) == 0 {
		return nil, failed(ctx, "taking a backup", r.noQuorumOnFleet())
	}
	taker := voting[0].Instance
	if reports, err = r.order(ctx, "the backup", pull.Request{Task: pull.TaskBackup, BackupKind: kind, Instances: []string{taker}}); err != nil {
		return nil, err
	}
	stored, err := r.Store.ListBackups(ctx, r.name)
	if err != nil {
		return nil, err
	}
	name := reports[taker].Answer.Result
	id, valid := backup.ParseID(name)
	at := slices.IndexFunc(stored, func(have state.BackupInfo) bool { return have.ID == name })
	if !valid || at < 0 {
		return nil, fmt.Errorf("%s took the backup %q, and %s does not have it; run the command again", taker, name, r.Store)
	}
	b := &Backup{ID: name, Created: id.Created, Kind: id.Kind, Size: stored[at].Size, Places: []string{stateStorePlace}, Outside: true}
	return b, r.readBack(ctx, name)
}

// defragmentFleet is Defragment on AWS. A preview holds no lock, and so goes by the last reports.
func (r *run) defragmentFleet(ctx context.Context, execute bool) (steps []string, err error) {
	view, err := r.viewBuiltFleet(ctx, false)
	if err != nil {
		return nil, err
	}
	var reports map[string]pull.Report
	if execute {
		reports, err = r.rollCall(ctx)
	} else {
		reports, err = r.fleetReports(ctx, idsOf(view.controlPlane()))
	}
	if err != nil {
		return nil, err
	}
	voting := voters(reports)
	if len(voting) == 0 {
		return nil, failed(ctx, "defragmenting", r.noQuorumOnFleet())
	} else if members := countVoters(voting[0]); len(voting) < members {
		return nil, fmt.Errorf("defragmenting needs every member, and %d of %d answer; `slipway validate cluster --name %s` shows what is wrong", len(voting), members, r.name)
	}
	for _, member := range voting {
		id := member.Instance
		step := fmt.Sprintf("%s (%s): %d MiB, of which %d hold data", member.Etcd.Member, id, member.Etcd.SizeMiB, member.Etcd.InUseMiB)
		if execute {
			if err := r.etcdCanSpareInstance(ctx, id); err != nil {
				return nil, err
			}
			r.Display.Step("Defragmenting etcd on %s", id)
			if reports, err = r.order(ctx, "the defragmentation", pull.Request{Task: pull.TaskDefragment, Instances: []string{id}}); err != nil {
				return nil, err
			}
			if after := reports[id].Etcd; after != nil && after.Quorum {
				step += fmt.Sprintf("; now %d MiB", after.SizeMiB)
			}
		}
		steps = append(steps, step)
	}
	if execute {
		_, err = r.order(ctx, "the lifting of etcd's alarm", pull.Request{Task: pull.TaskDisarm, Instances: []string{voting[0].Instance}})
	}
	return steps, err
}
