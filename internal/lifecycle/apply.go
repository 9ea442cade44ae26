package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// ApplyOptions say what Apply is to do.
type ApplyOptions struct {
	Name string
	// Config is defaulted and valid. Nil means the stored one.
	Config *spec.Config
	// New, if set, is stored first, as by Register. It goes with Execute, and without Config.
	New *spec.Config
	// Execute makes the changes. Without it, Apply only finds them.
	Execute bool
	// Limit, if set, picks the names of the hosts that may be changed.
	Limit func(hosts []spec.Host) ([]string, error)
	// PrepareOnly copies the software and loads its images, and starts no cluster.
	PrepareOnly bool
	// Prune removes the members that the spec no longer lists.
	Prune bool
	// Hold leaves every restart that interrupts something for a later run.
	Hold bool
	// RollOnly, on AWS, replaces the outdated instances and changes no resource.
	RollOnly bool
	// TerraformFolder, if set, gets files with which Terraform makes the resources. It goes with Execute and Hold.
	TerraformFolder string
	// AllowDowngrade lets this program replace the agents of a newer one.
	AllowDowngrade bool
	Roll           RollOptions
	// Kubeconfig, if set, says where the cluster's context goes after success.
	Kubeconfig *KubeconfigOptions
}

// Apply makes a cluster match its spec. It returns what differed before it began.
func (o Operator) Apply(ctx context.Context, options ApplyOptions) (*Preview, error) {
	return o.apply(ctx, "apply", &application{ApplyOptions: options})
}

// application is a run that makes machines match configs.
type application struct {
	*run
	ApplyOptions
	// At most one of these is set. remove names the hosts to take out, rotate changes
	// only certificates, restore replaces etcd's data, and repair is how long a node may be NotReady.
	remove  []string
	rotate  bool
	restore *restoration
	repair  *time.Duration
	// partial says that this is a later pass of a run on a cloud, over the servers that it has just made or given up.
	partial bool
	// forced says that --force, which replaces a cloud's servers, is yet to restart its existing machines.
	forced bool
	// backedUp says that the run has taken a backup before it replaced a member of etcd.
	backedUp bool

	config  spec.Config
	preview *Preview
	// nodes is nil unless an API server answered during the survey.
	nodes map[string]kubeapi.Node
	// nodesWait says that an API server stays too old for the kubelets to move.
	nodesWait bool
}

// narrow reports whether the run works on the spec that the hosts have, and leaves edits for later.
func (a *application) narrow() bool { return a.remove != nil || a.rotate || a.repair != nil }

func (o Operator) apply(ctx context.Context, operation string, a *application) (_ *Preview, err error) {
	if ctx, a.run, err = o.openToApply(ctx, operation, a); err != nil {
		return nil, err
	}
	defer a.close()
	a.freshKeys, a.preview = a.rotate, newPreview(a.name)
	if a.New != nil {
		if err := a.register(*a.New); err != nil {
			return nil, err
		}
	}
	switch err = a.chooseConfig(ctx); {
	case err != nil:
	case a.config.OnAWS():
		err = a.applyOnFleet(ctx)
	case a.TerraformFolder != "":
		err = TerraformRefusal(a.config)
	case a.config.OnCloud():
		err = a.applyOnCloud(ctx)
	case a.repair != nil:
		err = fmt.Errorf("--repair replaces a cloud's servers, and cluster %s has none; %s mends what has drifted on its hosts", a.name, a.command("update cluster"))
	default:
		err = a.pass(ctx)
	}
	if err == nil && a.remove != nil && a.Execute {
		err = a.endRemoval(ctx)
	}
	if err != nil {
		return nil, err
	}
	if a.Execute && a.Kubeconfig != nil && !a.PrepareOnly {
		options := *a.Kubeconfig
		options.onlyIfBuilt = a.TerraformFolder != ""
		if a.preview.Context, err = a.exportKubeconfig(ctx, options); err != nil && (!options.onlyIfBuilt || !errors.Is(err, cloud.ErrNotBuilt)) {
			return nil, fmt.Errorf("cluster %s is ready, but its kubeconfig was not written: %w; then run `slipway export kubeconfig --name %[1]s --admin`", a.name, err)
		}
	}
	return a.preview, nil
}

// TerraformRefusal says why a cluster that is not on AWS gets no files for Terraform.
func TerraformRefusal(config spec.Config) error {
	return fmt.Errorf("--target terraform is for clusters on AWS only, and the cloudProvider of %s is %s; leave out --target", config.Name(), config.Cluster.Spec.CloudProvider)
}

// pass observes the hosts, and changes them if the run may.
func (a *application) pass(ctx context.Context) error {
	if err := a.survey(ctx); err != nil || !a.Execute {
		return err
	}
	return a.execute(ctx)
}

// inTurn runs steps until one fails.
func inTurn(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (a *application) execute(ctx context.Context) error {
	if a.remove != nil {
		// The hosts stay in the state, and in the stored spec, until they are really gone.
		return inTurn(ctx, a.download, a.takeHosts, a.distribute, a.converge)
	}
	if err := inTurn(ctx, a.download, a.takeHosts, a.recordIntent, a.distribute); err != nil {
		return err
	}
	bringUp := a.converge
	switch {
	case a.PrepareOnly:
		return a.pushAll(ctx, "Loading the images", a.where((*host).isChosen, a.differs), func(h *host) nodeapi.Apply {
			return nodeapi.Apply{Config: h.config}
		})
	case a.restore != nil:
		bringUp = a.restoreEtcd
	case a.entry.Status.FirstQuorum.IsZero():
		bringUp = a.bootstrap
	}
	return inTurn(ctx, bringUp, a.settle, a.recordOutcome)
}

// takeHosts gives the chosen hosts this program's agent, and locks them and the control plane.
func (a *application) takeHosts(ctx context.Context) error {
	found := survey(a.where((*host).isUp), func(h *host) problem.List {
		if h.leaving && a.isItself(h) {
			return a.anyAgent(ctx, h)
		}
		if !h.chosen {
			return nil
		}
		planner := h.agentPath
		if found := a.installAgent(ctx, h); found != nil || planner == h.agentPath {
			return found
		}
		return a.compareHost(ctx, h)
	})
	if err := failed(ctx, "starting the agents", found); err != nil {
		return err
	}
	return a.lockHosts(ctx, a.where((*host).hasSession))
}

// recordIntent stores what the run is about to do, and marks the hosts as the cluster's.
func (a *application) recordIntent(ctx context.Context) error {
	status := &a.entry.Status
	switch {
	case a.rotate:
	case a.PrepareOnly && status.Started:
		a.noteMembers(false)
	default:
		a.noteMembers(!a.PrepareOnly)
		status.Begun, status.Software = &a.config, a.desired.Software
		if a.Config != nil {
			a.entry.Config = a.config
		}
	}
	if !a.PrepareOnly && !a.rotate {
		status.KnowsWireGuard, status.KnowsAddons = status.KnowsWireGuard || !status.Started, status.KnowsAddons || !status.Started
		status.Started, a.issuer = true, a.issuerFor(a.config)
		// Only the control plane applies add-ons.
		if len(a.where((*host).isChosen, (*host).isControlPlane)) > 0 {
			status.AddonsRevision, status.AddonsGeneration = a.desired.Addons.Revision, a.desired.Addons.Generation
		}
	}
	// The control plane goes first, so that whoever finds a claimed host also finds the keys.
	if err := a.record(ctx); err != nil {
		return err
	}
	return failed(ctx, "claiming the hosts", survey(a.where((*host).isChosen, not((*host).isControlPlane)), func(h *host) problem.List {
		return a.claim(ctx, h, nil)
	}))
}

// recordOutcome notes the spec as applied, if every host now matches it.
func (a *application) recordOutcome(ctx context.Context) error {
	if a.rotate {
		return nil
	}
	all := true
	for _, h := range a.where(func(h *host) bool { return h.listed }) {
		switch wanted := settingsOf(a.config, h.Host); {
		case !h.chosen && !h.isOutdated():
			all = all && h.member != nil && h.member.Settings == wanted
		case h.isUnfinished():
			all, a.preview.Waiting = false, append(a.preview.Waiting, h.Name)
		default:
			h.matches, h.serves = wanted, a.desired.Spec.KubernetesVersion
		}
	}
	if all {
		a.entry.Status.Applied, a.entry.Status.Removed = &a.config, nil
	}
	a.noteMembers(true)
	return a.record(ctx)
}
