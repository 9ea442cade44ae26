//go:build linux

// Package member keeps a machine that nobody watches a member of its cluster. On the control
// plane it attaches etcd's volume, and decides when etcd and the API server may run. On every
// node it carries out the requests in the bucket.
//
// It keeps no journal: each round looks at the cloud, the bucket, the volume and etcd, and takes one step.
//
// Within Slipway it may import awsapi, backup, etcdapi, kubeapi, nodeapi, pki, problem, pull, wait and the packages beside it.
package member

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/node/etcddata"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

// Machine is the instance that a Keeper runs on.
type Machine struct {
	Boot     pull.Boot
	AWS      *awsapi.Client
	Identity awsapi.Identity
	// Member is the name of its member of etcd, and empty on a worker.
	Member string
	// Rotate gives the machine new keys and certificates, and restarts what reads them.
	Rotate func(context.Context) error
	// Changed is called when Describe has news. It must not block.
	Changed func()
}

// Keeper looks after one machine.
type Keeper struct {
	Machine
	bucket  *awsapi.Bucket
	backups backup.Place
	wake    chan struct{}

	mu sync.Mutex
	// config is nil until the machine has its files.
	config   *nodeapi.Config
	request  pull.Request
	answer   *pull.Answer
	cloud    cloud
	etcd     *pull.Etcd
	etcdSeen time.Time
	problems problem.List
	// held are the units that a closed gate keeps from running.
	held []string

	// The rest belongs to the rounds.
	gates map[*gate]bool
	// volumeMisses counts the looks in a row that showed the machine without its volume.
	volumeMisses int
	// begun says that this process has started etcd on the blank volume: as the learner of that ID, or as a founder.
	begun string
	// restoredAt is when the etcd of the restore under way first had a quorum.
	restoredAt time.Time
}

// New contacts nobody.
func New(m Machine) *Keeper {
	folder := m.Boot.Folder
	bucket := m.AWS.Bucket(folder.Bucket, folder.Region)
	return &Keeper{
		Machine: m, bucket: bucket, backups: backup.InBucket(bucket, folder.Backups, backup.StateSuffix),
		wake: make(chan struct{}, 1), gates: map[*gate]bool{},
		problems: problem.List{{Component: unitEtcd, Cause: "the agent is starting"}},
	}
}

// Configured says that the machine has all of a config's files and units. Until then, nothing is started.
func (k *Keeper) Configured(config nodeapi.Config) {
	k.mu.Lock()
	first := k.config == nil
	k.config = &config
	k.mu.Unlock()
	if first {
		k.hurry()
	}
}

func (k *Keeper) configured() *nodeapi.Config {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.config
}

func (k *Keeper) hurry() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Run works until the context ends.
func (k *Keeper) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { k.followRequests(ctx) })
	group.Go(func() { k.restartAfterRestores(ctx) })
	if k.Member != "" {
		k.keepEtcd(ctx)
	}
	group.Wait()
}

// Answer returns that to the last request, or nil. A report takes it first, so that the rest is no older.
func (k *Keeper) Answer() *pull.Answer {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.answer
}

// Describe completes a report that has the machine's other problems already.
func (k *Keeper) Describe(report *pull.Report) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.Member == "" {
		return
	}
	report.Etcd = k.etcd
	own := slices.Clone(k.problems)
	for i := range own {
		own[i].Host = k.Identity.Instance
	}
	// That a unit behind a closed gate does not run is no news.
	report.Problems = append(own, slices.DeleteFunc(slices.Clone(report.Problems), func(p problem.Problem) bool { return slices.Contains(k.held, p.Component) })...)
}

const (
	calmPause     = 10 * time.Second
	shortestPause = time.Second
	// roundLimit is enough to stage etcd's largest advised database.
	roundLimit = 30 * time.Minute
)

func (k *Keeper) keepEtcd(ctx context.Context) {
	if err := recallPeerNames(); err != nil {
		slog.Error("writing the names of etcd's members", "error", err)
	}
	var last problem.List
	for changed := time.Now(); ctx.Err() == nil; {
		roundCtx, cancel := context.WithTimeout(ctx, roundLimit)
		r := &round{Keeper: k, calm: last == nil && k.isCalm()}
		if err := r.run(roundCtx); err != nil {
			r.note(err)
		}
		cancel()
		if ctx.Err() != nil {
			return
		}
		k.publish(r.found)
		faults, _ := r.found.Split()
		if !reflect.DeepEqual(faults, last) || r.calm {
			changed = time.Now()
		}
		// A fault that lasts must not burden the account's limits on requests.
		pause := min(max(time.Since(changed)/60, shortestPause), calmPause)
		if last = faults; last == nil && k.isCalm() {
			pause = calmPause
		}
		select {
		case <-ctx.Done():
		case <-k.wake:
		case <-time.After(pause):
		}
	}
}

// isCalm reports whether etcd has the members that it should have, all at work.
func (k *Keeper) isCalm() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.etcd != nil && k.etcd.Quorum && slices.EqualFunc(k.etcd.Members, k.cloud.wanted, func(m pull.EtcdMember, name string) bool {
		return m.Name == name && m.Healthy && !m.Learner
	})
}

func (k *Keeper) publish(found problem.List) {
	var held []string
	for g, open := range k.gates {
		if !open {
			held = append(held, g.units...)
		}
	}
	k.mu.Lock()
	before := k.problems
	k.problems, k.held = found, held
	k.mu.Unlock()
	if reflect.DeepEqual(before, found) {
		return
	}
	for _, p := range found {
		slog.Warn(p.Summary())
	}
	if len(found) == 0 {
		slog.Info("etcd works")
	}
	k.Changed()
}

// round is one look and one step.
type round struct {
	*Keeper
	// calm says that the last round found nothing to do, so an older look at the cloud will do.
	calm  bool
	found problem.List
	// etag is that of the Quorum record.
	etag string
}

func fault(cause, next string) problem.List {
	return problem.List{{Component: unitEtcd, Cause: cause, Next: next}}
}

func (r *round) note(err error) {
	if found, ok := errors.AsType[problem.List](err); ok {
		r.found = append(r.found, found...)
	} else {
		r.found = append(r.found, fault(err.Error(), "")...)
	}
}

// run stops nothing because of what it cannot find out.
func (r *round) run(ctx context.Context) error {
	s := situation{self: r.Member, instance: r.Identity.Instance, begun: r.begun}
	fresh, err := r.lookAtCloud(ctx)
	s.cloud = r.lastCloud()
	// The names come first: with them, a machine that has rebooted does without the bucket.
	if s.instances != nil {
		err = errors.Join(err, publishPeerNames(s.peerAddresses(r.memberNames())))
	}
	if err == nil {
		s.record, r.etag, err = r.readRecord(ctx)
	}
	if s.view = r.lookAtEtcd(ctx, s.cloud); err != nil {
		if s.local != nil {
			return problem.List{{Component: unitEtcd, Cause: "it works, but its agent cannot follow the cluster: " + err.Error(), Warning: true}}
		}
		return err
	}
	s.pending = r.lastRequest().PendingRestore(s.record, time.Now())
	if restore := s.restoring(); restore != nil {
		if err := r.standStill(ctx, *restore); err != nil {
			return err
		}
	}
	if err := r.holdVolume(ctx, s.cloud, fresh); err != nil {
		return err
	}
	if s.data, err = etcddata.Read(nodeapi.EtcdDataDir); err != nil {
		return err
	}
	switch {
	case s.pending != nil:
		// Until the restore has begun, the cluster goes on as it was.
		if begun, err := r.prepareRestore(ctx, s); begun || s.restoring() != nil {
			return err
		} else if err != nil {
			r.note(err)
		}
	case s.restoring() != nil:
		return r.finishRestore(ctx, s)
	case s.data.Staged != "":
		if err := etcddata.Unstage(nodeapi.EtcdDataDir); err != nil {
			return err
		}
	}
	if s.record == nil && !s.data.Exists {
		if err := r.lookForEarlierCluster(ctx, &s); err != nil {
			return err
		}
	}
	return r.act(ctx, s, s.decide())
}
