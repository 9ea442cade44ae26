package lifecycle

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// fleetAccess is a run's sign-in to a cloud that starts machines by itself.
type fleetAccess struct {
	provider cloud.Fleet
	account  state.CloudProject
	folder   *state.Folder
	// request is about the spec that was last built or rendered, or else the stored one.
	request cloud.FleetRequest
	// recipes holds those that were read, by hash, and warned what the user has been told.
	recipes map[string]*nodeconfig.Recipe
	warned  []string

	connecting sync.Mutex
	api        *kubeapi.Client
}

// onFleet reports whether the run's cluster, which must have an entry, is on AWS.
func (r *run) onFleet() bool { return r.entry.Config.OnAWS() }

// underTerraform reports whether Terraform makes the cluster's resources.
func (r *run) underTerraform() bool {
	return r.entry != nil && r.entry.Status.Fleet.Target == state.TargetTerraform
}

// begunConfig returns the spec that was last built or rendered. The stored one may have been edited since.
func (r *run) begunConfig() spec.Config {
	if begun := r.entry.Status.Begun; begun != nil {
		return *begun
	}
	config := r.entry.Config
	config.SetDefaults()
	return config
}

// signInFleet sets r.fleet, unless the account, the region or the bucket is another than the cluster's.
func (r *run) signInFleet(ctx context.Context) error {
	if r.fleet != nil {
		return nil
	}
	status, config := r.entry.Status, r.begunConfig()
	folder, err := r.Store.Folder(ctx, r.name, r.entry.ID)
	if err != nil {
		return err
	}
	if was := status.Fleet.Folder; was.Bucket != "" && (was.Bucket != folder.Bucket || was.Prefix != folder.Prefix) {
		return fmt.Errorf("the machines of cluster %s read s3://%s/%s, and %s holds only a copy of its state; give the store that it was built from in --state",
			r.name, was.Bucket, was.Prefix, r.Store)
	}
	provider, account, err := openFleet(ctx, config.Cluster.Spec.Region())
	if err != nil {
		return err
	}
	if built := status.Cloud.CloudProject; built.Project != "" && (built.Project != account.Project || built.Region != account.Region) {
		return fmt.Errorf("cluster %s is in AWS account %s, region %s, and this command is signed in to account %s, region %s, where all of it would look gone; "+
			"sign in to the former, as with AWS_PROFILE", r.name, built.Project, built.Region, account.Project, account.Region)
	}
	r.fleet = &fleetAccess{provider: provider, account: account, folder: folder, recipes: map[string]*nodeconfig.Recipe{}, request: cloud.FleetRequest{
		ClusterID: r.entry.ID, Config: config, Folder: folder.Folder, StateStore: r.Store.String(), DefaultImages: maps.Clone(status.Fleet.DefaultImages),
	}}
	return nil
}

// fleetEndpoint returns host:port of the API. Its error wraps cloud.ErrNotBuilt if there is no load balancer.
func (r *run) fleetEndpoint(ctx context.Context) (string, error) {
	if err := r.signInFleet(ctx); err != nil {
		return "", err
	}
	endpoint, err := r.fleet.provider.Endpoint(ctx, r.fleet.request)
	if errors.Is(err, cloud.ErrNotBuilt) {
		err = fmt.Errorf("the API of cluster %s has no load balancer: %w; run %s", r.name, cloud.ErrNotBuilt, r.buildCommand())
	}
	return endpoint, err
}

// buildCommand is what makes a fleet's resources match its spec, quoted for a message.
func (r *run) buildCommand() string {
	if r.underTerraform() {
		return fmt.Sprintf("`slipway update cluster --name %s --target terraform` and `terraform apply`", r.name)
	}
	return r.command("update cluster")
}

// fleetAPI returns an administrator's client, without calling the API. Each request has a
// connection of its own, since the balancer's targets come and go.
func (r *run) fleetAPI(ctx context.Context) (*kubeapi.Client, error) {
	if err := r.signInFleet(ctx); err != nil {
		return nil, err
	}
	r.fleet.connecting.Lock()
	defer r.fleet.connecting.Unlock()
	if r.fleet.api != nil {
		return r.fleet.api, nil
	}
	endpoint, err := r.fleetEndpoint(ctx)
	if err != nil {
		return nil, err
	}
	// It outlasts the longest roll, and its key never leaves this process.
	const lifetime = 7 * 24 * time.Hour
	pair, err := r.entry.Keys.Issue(pki.Admin(adminPrefix+userName()), time.Now(), lifetime)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.entry.Keys.Bundle(pki.KubernetesCA)))
	r.fleet.api = kubeapi.New(&http.Client{Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 5 * time.Second,
		DisableKeepAlives:   true,
	}}, "https://"+endpoint)
	return r.fleet.api, nil
}
