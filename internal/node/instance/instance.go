//go:build linux

// Package instance makes a cloud's instance a node with nobody watching, and keeps it one.
// It is the one part of the agent that renders a node config, from a recipe in the bucket.
//
// Within Slipway it may import awsapi, pull, nodeconfig, preflight and what they take, and the
// agent's other packages.
package instance

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/node"
	"github.com/slipway/slipway/internal/node/member"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/pull"
)

// agent is the state of the instance that it runs on.
type agent struct {
	boot     pull.Boot
	identity awsapi.Identity
	aws      *awsapi.Client
	bucket   *awsapi.Bucket
	host     *node.Machine
	jobs     *jobs
	peers    *peers

	// These are set before the jobs that read them start.
	recipe  nodeconfig.Recipe
	keys    pki.Keys
	machine machine.Machine

	// reconfigure wakes the job that applies the config.
	reconfigure signal
	// configuring is held while the config is applied, and guards applied.
	configuring sync.Mutex
	applied     *nodeapi.Config

	mu          sync.Mutex
	keeper      *member.Keeper
	apiBalancer string
}

// Run works until the context ends. Each step is repeated until it works, and its failure is reported.
func Run(ctx context.Context) error {
	a := &agent{host: node.NewMachine(), jobs: newJobs(), reconfigure: newSignal()}
	if err := system.ReadJSON(pull.BootPath, &a.boot); err != nil {
		return err
	}
	metadata := awsapi.NewMetadata()
	if !a.jobs.once(ctx, job{name: "instance metadata", next: "check the instance's metadata options", work: func(ctx context.Context) (err error) {
		a.identity, err = metadata.Identity(ctx)
		return err
	}}) {
		return nil
	}
	a.aws = awsapi.New(a.identity.Region, metadata.Credentials())
	a.bucket = a.aws.Bucket(a.boot.Folder.Bucket, a.boot.Folder.Region)
	a.jobs.set(setup, "", errUnderWay)
	go a.keepReporting(ctx)

	a.peers = newPeers(a.boot.ClusterID, a.aws, a.reconfigure.raise)
	a.jobs.keep(ctx, job{name: "finding the control plane", next: nextRights, interval: probeInterval, work: func(ctx context.Context) error {
		return a.peers.follow(ctx, a.boot.Area == pull.ControlPlane)
	}})
	if !a.jobs.once(ctx, job{name: "recipe", next: nextBucket, work: a.loadRecipe}) ||
		!a.jobs.once(ctx, job{name: "preflight", next: "mend the image or the group's settings, then replace the instance", work: a.describe}) {
		return nil
	}
	a.startKeeper(ctx)
	if a.recipe.IsControlPlane() {
		a.followBalancer(ctx)
	}
	if !a.jobs.once(ctx, job{name: "software", next: nextBucket, work: a.installSoftware}) {
		return nil
	}
	configure := job{name: "node config", next: nextLog, interval: 30 * time.Second, wake: a.reconfigure, work: a.configure}
	if !a.jobs.once(ctx, configure) {
		return nil
	}
	a.jobs.keep(ctx, configure)

	api, err := client(nodeapi.AgentCertificate)
	if err == nil && a.recipe.IsControlPlane() {
		err = a.serveCluster(ctx)
	}
	if err != nil {
		return err
	}
	a.jobs.keep(ctx, job{name: "registration", next: nextLog, interval: 20 * time.Second, work: a.keepRegistered(api)})
	a.jobs.set(setup, "", nil)
	<-ctx.Done()
	return nil
}

// setup is a problem until the machine has been configured once, so that no report before that is empty.
const setup = "setup"

// The next steps that several problems share.
const (
	nextRights = "check the instance role's rights, and the subnet's route to AWS's APIs"
	nextBucket = "run `slipway update cluster --yes`, which uploads what the bucket lacks; " + nextRights
	nextLog    = "see `journalctl -u " + pull.Unit + "` on the instance, or terminate it to get another"
)

func (a *agent) startKeeper(ctx context.Context) {
	own := member.Machine{Boot: a.boot, AWS: a.aws, Identity: a.identity, Rotate: a.rotate, Changed: a.jobs.changed.raise}
	if a.recipe.IsControlPlane() {
		own.Member = a.recipe.Group
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.keeper = member.New(own)
	go a.keeper.Run(ctx)
}

// object reads an immutable object, and checks it against its name.
func (a *agent) object(ctx context.Context, area pull.Area, name string) ([]byte, error) {
	key := a.boot.Folder.Key(area, name)
	body, err := a.bucket.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	if err == nil && nodeconfig.Hash(content) != name {
		err = fmt.Errorf("%s does not have the sha256 that names it; delete it", key)
	}
	return content, err
}

func client(certificate string) (*kubeapi.Client, error) {
	transport, err := system.Transport(pki.KubernetesCA, certificate)
	if err != nil {
		return nil, err
	}
	return kubeapi.New(&http.Client{Transport: transport}, system.LocalURL(nodeapi.PortBalancer)), nil
}
