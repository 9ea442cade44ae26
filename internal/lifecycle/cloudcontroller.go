package lifecycle

import (
	"context"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
)

// warnOfOtherController is for a cluster that is older than Slipway's cloud controller, and in which another may serve load balancers.
func (a *application) warnOfOtherController(ctx context.Context) {
	if !nodeconfig.HasCloudController(a.config.Cluster.Spec) || softwareVersion(a.entry.Status.Software, assets.CloudController) != "" {
		return
	}
	api, _ := a.liveAPI(ctx) // Without one, no controller works either.
	if api == nil {
		return
	}
	pods, _, _ := kubeapi.List[kubeapi.Pod](ctx, api, systemPods, "")
	for _, pod := range pods {
		if strings.Contains(pod.Metadata.Name, "cloud-controller-manager") {
			a.Display.Warn("the control plane gets Slipway's cloud controller, which takes over the load balancers of kube-system/%s; remove that one, or the two take turns", pod.Metadata.Name)
			return
		}
	}
	services, _, _ := kubeapi.List[struct {
		Spec struct{ Type, LoadBalancerClass string }
	}](ctx, api, "/api/v1/services", "")
	for _, service := range services {
		if service.Spec.Type == "LoadBalancer" && service.Spec.LoadBalancerClass == "" {
			a.Display.Warn("the control plane gets Slipway's cloud controller, which gives each Service of type LoadBalancer one of the cloud's; " +
				"if something else serves them, set spec.cloudConfig.openstack.loadbalancer.forServices to false")
			return
		}
	}
}
