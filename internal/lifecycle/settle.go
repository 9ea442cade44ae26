package lifecycle

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
)

// lacksPodNetwork reports whether the user has yet to install the network that the spec leaves to them.
func (a *application) lacksPodNetwork() bool {
	for _, node := range a.nodes {
		if node.Status.Conditions.Find("Ready").Status == "True" {
			return false
		}
	}
	return a.config.Cluster.Spec.Networking.CNI != nil
}

func butForPodNetwork(nodes check) check {
	return func(ctx context.Context) problem.List {
		return slices.DeleteFunc(nodes(ctx), func(p problem.Problem) bool { return strings.Contains(p.Cause, "NetworkPluginNotReady") })
	}
}

// settle waits until the hosts that the run has finished, and the cluster's add-ons, work.
func (a *application) settle(ctx context.Context) error {
	hosts := a.where((*host).isChosen, not((*host).isUnfinished))
	if a.partial && len(hosts) > 0 {
		a.Display.Step("Checking %s", names(hosts))
		if err := a.verify(ctx, hosts, disturbance{what: "everything", stage: stageNode}, new(bool)); err != nil && a.Roll.IgnoreValidateErrors && ctx.Err() == nil {
			a.Display.Warn("going on, though %v", err)
			return nil
		} else if err != nil {
			return err
		}
	}
	servers := filter(hosts, (*host).isControlPlane)
	dns := a.withAPI(dnsServes)
	if len(servers) > 0 && !a.rotate {
		dns = inOrder(faultsOf(a.withAPI(a.addonsApplied)), dns)
	}
	nodes := a.nodesReady(hosts)
	if a.lacksPodNetwork() {
		a.Display.Warn("no node is Ready until you install a pod network, so this command waits only for the nodes to register")
		nodes, dns = butForPodNetwork(nodes), inOrder()
	}
	for _, step := range []struct {
		what     string
		limit    time.Duration
		needsAPI bool
		check    check
	}{
		{"etcd", serviceLimit, false, checkEtcd(filter(hosts, (*host).isEtcd))},
		{"the API servers", serviceLimit, false, checkUnits(servers, nodeconfig.UnitAPIServer)},
		{"the nodes", serviceLimit, true, nodes},
		{"the services", serviceLimit, false, checkUnits(hosts)},
		{"the cluster's DNS", podLimit, true, dns},
	} {
		if step.needsAPI && a.Roll.CloudOnly {
			continue
		}
		a.Display.Step("Checking %s", step.what)
		if err := a.await(ctx, step.what, step.limit, hosts, step.check); err != nil {
			return err
		}
	}
	if len(servers) > 0 && !a.rotate && !a.Roll.CloudOnly {
		if err := a.awaitOptionalAddons(ctx); err != nil {
			return err
		}
	}
	if a.nodes != nil || a.Roll.CloudOnly || a.rotate || a.preview.New && a.restore == nil {
		return nil
	}
	// The survey saw no Nodes, or not those of the backup, so some may be cordoned by an earlier run.
	var cordoned []*host
	err := a.await(ctx, "the list of nodes", time.Minute, nil, a.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
		nodes, err := listNodes(ctx, api)
		cordoned = filter(hosts, func(h *host) bool { return nodes[h.Name].Metadata.Annotations[cordonAnnotation] != "" })
		return nil, err
	}))
	if err != nil {
		return err
	}
	return a.uncordon(ctx, cordoned)
}
