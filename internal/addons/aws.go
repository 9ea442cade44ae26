package addons

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// awsControllerVersions holds a release of upstream's cloud controller for each minor version of Kubernetes.
var awsControllerVersions = map[int]string{32: "v1.32.5", 33: "v1.33.0", 34: "v1.34.3", 35: "v1.35.2", 36: "v1.36.1"}

// awsController runs only upstream's loop for Services: the agents look after Nodes. It knows the
// cluster by its random ID, so that what it makes cannot be taken for that of another cluster of its name.
func awsController(cluster nodeconfig.Cluster) []object {
	if cluster.Spec.CloudProvider != spec.CloudAWS {
		return nil
	}
	const name = "aws-cloud-controller-manager"
	settings, cloud := cluster.Spec.CloudControllerManager, cluster.Spec.CloudConfig
	config := fmt.Sprintf("[Global]\nKubernetesClusterID = %q\n", cluster.ID)
	if cloud.ElbSecurityGroup != "" {
		config += fmt.Sprintf("ElbSecurityGroup = %q\n", cloud.ElbSecurityGroup)
	}
	if cloud.DisableSecurityGroupIngress {
		config += "DisableSecurityGroupIngress = true\n"
	}
	image := "registry.k8s.io/provider-aws/cloud-controller-manager:" + awsControllerVersions[spec.Minor(cluster.Spec.KubernetesVersion)]
	controller := cloudContainer(cluster.Spec, name, cmp.Or(settings.Image, image),
		"--cloud-provider=aws", "--cloud-config=/etc/aws/cloud.conf", "--cluster-name="+cluster.Name, "--controllers=service-lb-controller",
		"--configure-cloud-routes=false", "--leader-elect=true", "--bind-address=127.0.0.1", "--v="+strconv.Itoa(*cmp.Or(settings.LogLevel, new(2))))
	extend(controller, "volumeMounts", readOnly("config", "/etc/aws"))

	return slices.Concat(
		account(name,
			allow("", "nodes", "get list watch"),
			allow("", "services services/status", "get list watch patch update"),
			allow("", "events", "create patch update")),
		leaseAccess(name),
		[]object{
			namespaceBinding(name+":authentication", "extension-apiserver-authentication-reader", name),
			resource("v1", "ConfigMap", systemNamespace, name, object{"data": object{"cloud.conf": config}}),
			restartsFor(controlPlaneDaemons(name, []object{controller}, configVolume(name)), config),
		})
}
