//go:build linux

package instance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/node/join"
	"github.com/slipway/slipway/internal/node/renewal"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

func (a *agent) render() nodeapi.Config {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.recipe.For(nodeconfig.Instance{
		Machine: a.machine, Folder: a.boot.Folder, ControlPlane: a.peers.addresses(), Keys: a.keys, APIBalancer: a.apiBalancer,
	})
}

func (a *agent) lifetime() time.Duration {
	return a.recipe.Spec.CertificateLifetime.Or(pki.LeafLifetime)
}

// configure applies the config if it has changed, or certificates are due. So it does not
// start again what an operator has stopped.
func (a *agent) configure(ctx context.Context) error {
	a.configuring.Lock()
	defer a.configuring.Unlock()
	if !a.recipe.IsControlPlane() && len(a.peers.addresses()) == 0 {
		return errNoControlPlane
	}
	config := a.render()
	var signed map[string]string
	var err error
	if a.recipe.IsControlPlane() {
		signed, err = a.signOwn(ctx, config)
	} else if !a.hasValid(config.Certificates) {
		signed, err = a.join(ctx, config)
	}
	if err != nil || len(signed) == 0 && a.applied != nil && reflect.DeepEqual(*a.applied, config) {
		return err
	}
	a.applied = nil
	if err := a.host.Apply(ctx, nodeapi.Apply{Config: config, Certificates: signed}); err != nil {
		return err
	}
	a.applied = &config
	a.keeper.Configured(config)
	a.jobs.changed.raise()
	return nil
}

func names(certificates []nodeapi.Certificate) (names []string) {
	for _, certificate := range certificates {
		names = append(names, certificate.Name)
	}
	return names
}

// signOwn signs what is missing or wrong, and leaves the daemon what it needs to renew all.
func (a *agent) signOwn(ctx context.Context, config nodeapi.Config) (map[string]string, error) {
	issuer := nodeapi.Issuer{
		Format: nodeapi.Format, Authorities: a.keys.Authorities, Lifetime: a.lifetime(),
		Members: map[string]nodeapi.IssuerMember{a.machine.Name: {Certificates: config.Certificates}},
	}
	if err := system.WriteJSON(nodeapi.IssuerPath, issuer); err != nil {
		return nil, err
	}
	have := a.host.Certificates(config.Certificates)
	due := slices.DeleteFunc(slices.Clone(config.Certificates), func(c nodeapi.Certificate) bool {
		return a.keys.Check(have[c.Name], c.Profile, time.Now()) == nil
	})
	if len(due) == 0 {
		return nil, nil
	}
	keys, err := a.host.PublicKeys(ctx, nodeapi.KeysRequest{Names: names(due)})
	if err != nil {
		return nil, err
	}
	return renewal.Sign(issuer, a.machine.Name, keys)
}

func (a *agent) hasValid(wanted []nodeapi.Certificate) bool {
	have := a.host.Certificates(wanted)
	return !slices.ContainsFunc(wanted, func(c nodeapi.Certificate) bool {
		parsed, err := pki.ParseCertificate(have[c.Name])
		return err != nil || time.Now().After(parsed.NotAfter)
	})
}

// join also serves a worker whose certificates have expired, since it still has their keys.
func (a *agent) join(ctx context.Context, config nodeapi.Config) (map[string]string, error) {
	keys, err := a.host.PublicKeys(ctx, nodeapi.KeysRequest{Names: names(config.Certificates)})
	if err != nil {
		return nil, err
	}
	worker := join.Worker{ClusterID: a.boot.ClusterID, CA: a.recipe.CA, AWS: a.aws, Minor: spec.Minor(a.recipe.Spec.KubernetesVersion)}
	issuers := slices.Collect(maps.Values(a.peers.addresses()))
	rand.Shuffle(len(issuers), func(i, j int) { issuers[i], issuers[j] = issuers[j], issuers[i] })
	failure := problem.Problem{
		Component: "join", Cause: "no control-plane instance answers",
		Next: fmt.Sprintf("see the control plane's own problems, and that its security group lets workers in on port %d", nodeapi.PortIssuer),
	}
	for _, address := range issuers {
		conn, err := dialIssuer(ctx, address)
		if err != nil {
			continue
		}
		signed, err := worker.Join(ctx, conn, keys)
		conn.Close()
		if err == nil {
			return signed, nil
		}
		failure.Cause = address.String() + ": " + err.Error()
		if refusal, ok := errors.AsType[*join.Refusal](err); ok && refusal.Status < http.StatusInternalServerError {
			if failure.Cause, failure.Next = refusal.Reason, "if that lasts, terminate the instance to get another"; refusal.Status == http.StatusTooEarly {
				failure.Next = "run `slipway rolling-update cluster --yes`, which replaces the control plane first"
			}
			break // The others would say the same.
		}
	}
	return nil, problem.List{failure}
}

func dialIssuer(ctx context.Context, address netip.Addr) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 2 * time.Second}
	return dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, nodeapi.PortIssuer).String())
}

// rotate gives the machine new keys and certificates, and restarts what reads them.
func (a *agent) rotate(ctx context.Context) error {
	if err := a.configure(ctx); err != nil {
		return err
	}
	a.configuring.Lock()
	defer a.configuring.Unlock()
	config := a.render()
	var own nodeapi.AgentConfig
	if err := system.ReadJSON(nodeapi.AgentConfigPath, &own); err != nil {
		return err
	}
	keys, err := a.host.PublicKeys(ctx, nodeapi.KeysRequest{Names: names(config.Certificates), Fresh: true})
	if err != nil {
		return err
	}
	signed, err := renewal.Ask(ctx, own, keys)
	if err != nil {
		return err
	}
	defer a.jobs.changed.raise()
	return a.host.Apply(ctx, nodeapi.Apply{Config: config, Certificates: signed})
}

// keepRegistered returns work that restarts the kubelet if its Node is missing twice in a row,
// as after a restore: a kubelet registers only when it starts. It also looks for control-plane
// Nodes that the machine does not know, which is a reason to ask EC2.
func (a *agent) keepRegistered(api *kubeapi.Client) func(context.Context) error {
	missed := false
	return func(ctx context.Context) error {
		err := api.Get(ctx, kubeapi.Nodes+"/"+a.machine.Name, nil)
		again := missed
		if missed = kubeapi.IsNotFound(err); missed && again {
			missed = false
			_, err = system.Run(ctx, "", "systemctl", "try-restart", "--no-block", nodeconfig.UnitKubelet+".service")
			return err
		}
		if err != nil {
			return nil // The units' health says when the API is away.
		}
		nodes, _, _ := kubeapi.List[kubeapi.Node](ctx, api, kubeapi.Nodes, nodeconfig.ControlPlaneLabel) // likewise
		for _, node := range nodes {
			if node.Status.Conditions.Find("Ready").Status == "True" {
				a.peers.hearOf(node.Metadata.Name)
			}
		}
		return nil
	}
}
