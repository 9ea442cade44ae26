package nodeconfig

import (
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

const (
	// CloudControllerUser is who the cloud controller is to the API.
	CloudControllerUser = "slipway:cloud-controller"
	// UninitializedTaint is on a Node until that controller has seen it.
	UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
)

// HasCloudController reports whether Slipway's own runs in the cluster.
func HasCloudController(cluster spec.ClusterSpec) bool {
	return cluster.CloudProvider == spec.CloudOpenStack || cluster.CloudProvider == spec.CloudHetzner
}

// RunsCloudController reports whether it runs on the machine.
func RunsCloudController(cluster spec.ClusterSpec, m machine.Machine) bool {
	return HasCloudController(cluster) && m.Has(spec.RoleControlPlane)
}

// CloudSecrets names the Secrets in kube-system that the cloud controller reads. Slipway keeps the first,
// where volume drivers look too. The second is the user's, for Robot's login and further settings.
func CloudSecrets(cluster spec.ClusterSpec) []string {
	if cluster.CloudProvider == spec.CloudHetzner {
		return []string{"hcloud", "hetzner-cloud-controller-manager"}
	}
	return []string{"cloud-config"}
}

func (b *builder) cloudController() {
	if !RunsCloudController(b.Spec, b.machine) {
		return
	}
	user, listen := b.user(UnitCloudController, CloudControllerUser), endpoint(loopback, nodeapi.PortCloudController)
	options := flags{
		"cloud-provider": b.Spec.CloudProvider, "secret": strings.Join(CloudSecrets(b.Spec), ","), "managed": true,
		"cluster-id": b.ID, "cluster-name": b.Name, "listen": listen,
		"kubeconfig": b.jsonFile(UnitCloudController+".kubeconfig", b.kubeconfig(nodeapi.PortAPI, user)),
	}
	b.service(service{
		Unit:         nodeapi.Unit{Name: UnitCloudController, Reads: user.paths(), Health: "http://" + listen + "/healthz", Harmless: true},
		description:  "Slipway's cloud controller",
		after:        []string{UnitAPIServer},
		command:      options.command(b.program(assets.CloudController)),
		serviceLines: append(b.proxyLines(UnitCloudController), "ExecStartPre=-"+nodeapi.AgentPath+" await-api", "NoNewPrivileges=yes"),
	})
}
