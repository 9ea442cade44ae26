// Package lifecycle creates clusters, changes them, checks them and removes them.
// Every run starts by observing the machines, so a run that was killed is resumed
// by running it again.
//
// Within Slipway it may import everything but cli, inventory and node.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/cloud/local"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/progress"
	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// Operator is what the person who runs a command brings to it.
type Operator struct {
	Store   *state.Store
	Display *progress.Display
	// Prompt asks for a secret, and Confirm for a yes. Both are nil without a terminal.
	Prompt  func(question string) (string, error)
	Confirm func(question string) (bool, error)
	// Login overrides how the spec says to log in.
	Login spec.SSH
	// Logins say how to log in to the members of these names, in place of the state.
	Logins []spec.Host
	// AcceptHostKeys names the hosts that may show a new SSH key.
	AcceptHostKeys []string
}

// run is one command's work on one cluster.
type run struct {
	Operator
	name string
	// holder describes the command to whoever finds its lock.
	holder string
	// lock is nil in a run that changes nothing.
	lock *state.Lock
	// lockLater is set while a run that may change something has postponed the lock.
	lockLater func() error

	entry *state.Entry
	// recorded is the entry as the store has it, and nil if the store has none.
	recorded []byte
	// local is nil unless the machines are containers on this computer.
	local *local.Cluster
	// onCloud says that the machines are a cloud's servers. cloud is nil until the run has signed in.
	onCloud bool
	cloud   *cloudAccess
	// priced says that surveys are for a preview, which shows what the cloud would charge.
	priced bool
	// fleet is nil until a run on AWS has signed in.
	fleet *fleetAccess
	// looked is when a run that only reports last asked the cloud, and unseen why that failed.
	looked time.Time
	unseen error

	hostKeys *remote.HostKeys
	dialer   *remote.Dialer
	// patient says which hosts are worth waiting for. The others get a short time to answer.
	patient func(*host) bool
	// hosts are sorted by name.
	hosts []*host

	source  *assets.Source
	desired nodeconfig.Cluster
	// sendsSoftware says that hosts must not download by themselves.
	sendsSoftware bool
	// freshKeys says that every certificate is replaced, with its key.
	freshKeys bool
	// issuer, once set, goes to the control plane with the state.
	issuer *nodeapi.Issuer
	// forgotten holds the addresses of removed hosts, whose SSH keys are pinned no longer.
	forgotten []string
}

// open loads a cluster's entry, if it has one. With an operation, it locks the cluster
// first, and the returned context ends if the lock is lost.
func (o Operator) open(ctx context.Context, name, operation string) (context.Context, *run, error) {
	r := &run{Operator: o, name: name, patient: everyHost, holder: state.CurrentHolder(operation).String()}
	if operation != "" {
		lock, err := o.Store.Lock(ctx, name, operation)
		if err != nil {
			return nil, nil, err
		}
		ctx, r.lock = lock.Context(), lock
	}
	entry, err := o.Store.Load(ctx, name)
	if err == nil {
		r.entry = entry
		r.recorded, err = entry.MarshalCopy()
	}
	if err != nil && !errors.Is(err, state.ErrNotFound) {
		r.close()
		return nil, nil, err
	}
	return ctx, r, nil
}

// openExisting is open for a cluster that must be in the store.
func (o Operator) openExisting(ctx context.Context, name, operation string) (context.Context, *run, error) {
	ctx, r, err := o.open(ctx, name, operation)
	if err != nil {
		return nil, nil, err
	}
	if r.entry == nil {
		r.close()
		return nil, nil, o.notFound(name)
	}
	r.chooseProvider(r.entry.Config)
	return ctx, r, nil
}

// openRunning is openExisting for a cluster that has started, with a session on each wanted member that answers.
func (o Operator) openRunning(ctx context.Context, name, operation string, wanted func(*host) bool, first ...func(*run, context.Context)) (context.Context, *run, error) {
	ctx, r, err := o.openExisting(ctx, name, operation)
	if err != nil {
		return nil, nil, err
	}
	if err = r.notStarted(); r.entry.Status.Started && r.onFleet() {
		err = r.signInFleet(ctx)
	} else if r.entry.Status.Started {
		for _, step := range first {
			step(r, ctx)
		}
		err = r.observeMembers(ctx, func(h *host) bool { return h.wasStarted() && wanted(h) })
	}
	if err != nil {
		r.close()
		return nil, nil, err
	}
	return ctx, r, nil
}

func (r *run) notStarted() error {
	return fmt.Errorf("cluster %s has not been started; start it with %s", r.name, r.buildCommand())
}

func (o Operator) notFound(name string) error {
	return fmt.Errorf("cluster %s is %w in %s%s; `slipway get clusters` lists what is there, and --state names another store. "+
		"If it runs on SSH hosts, `slipway apply --yes` with its file fetches the state from them", name, state.ErrNotFound, o.Store, o.Store.AbsenceNote())
}

func (r *run) chooseProvider(config spec.Config) {
	if r.onCloud = config.OnCloud(); config.Cluster.Spec.CloudProvider == spec.CloudLocal {
		r.local = local.New(r.entry.ID, config, func(step string) { r.Display.Detail("%s", step) })
	}
}

func (r *run) close() {
	r.closeConnections()
	if r.lock != nil {
		r.lock.Release()
	}
}

func (r *run) closeConnections() {
	for _, h := range r.hosts {
		h.closeSession()
	}
	if r.dialer != nil {
		r.dialer.Close()
	}
}

// command returns a command line for this cluster, quoted for a message.
func (r *run) command(words string) string {
	return fmt.Sprintf("`slipway %s --name %s --yes`", words, r.name)
}

// operationIf names an operation only if the run is to change something.
func operationIf(execute bool, operation string) string {
	if execute {
		return operation
	}
	return ""
}
