// Package addons renders the objects that every cluster runs, as plain JSON. It
// performs no I/O; an agent on the control plane applies them.
//
// Within Slipway it may import spec, machine, assets, nodeapi and nodeconfig.
package addons

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// Render returns the add-ons, without a generation. Taints holds each node's, by name.
func Render(cluster nodeconfig.Cluster, taints map[string][]string) (nodeapi.Addons, error) {
	own, err := ownObjects(cluster, taints)
	if err != nil {
		return nodeapi.Addons{}, err
	}
	users, err := usersObjects(cluster.Spec, own)
	if err != nil {
		return nodeapi.Addons{}, err
	}
	addons := nodeapi.Addons{Format: nodeapi.Format}
	var whole []byte
	if len(users) > 0 || slices.ContainsFunc(own, func(item object) bool { return item["kind"] == "Secret" }) {
		whole = salt(cluster)
	}
	for _, item := range slices.Concat(own, users) {
		content, err := json.Marshal(item)
		if err != nil {
			return nodeapi.Addons{}, fmt.Errorf("rendering the add-ons: %w", err)
		}
		addons.Objects, whole = append(addons.Objects, content), append(whole, content...)
	}
	addons.Revision = digest(string(whole))
	return addons, nil
}

// salt goes into each hash of a secret, which anyone may read, and which must not help to guess a password.
func salt(cluster nodeconfig.Cluster) (secret []byte) {
	for _, key := range cluster.Keys.Encryption {
		secret = append(secret, key.Secret...)
	}
	return secret
}

func credentialRevision(cluster nodeconfig.Cluster) string {
	return digest(string(salt(cluster)) + text(cluster.CloudConfig) + text(cluster.Spec.EgressProxy))
}

func ownObjects(cluster nodeconfig.Cluster, taints map[string][]string) ([]object, error) {
	network, err := calico(cluster)
	if err != nil {
		return nil, err
	}
	objects := slices.Concat(
		access(), cloudConfig(cluster), cloudControllerAccess(cluster.Spec), network, cilium(cluster), kubeRouter(cluster),
		coreDNS(cluster, taints), nodeLocalDNS(cluster), proxySecret(cluster.Spec),
		optional("aws-cloud-controller", awsController(cluster)),
		optional("volume-driver", cloudVolumes(cluster)),
		optional("local-path", localPath(cluster, taints)),
		optional("metrics-server", metricsServer(cluster, taints)),
		optional("monitoring", monitoring(cluster)))
	for _, item := range objects {
		for _, c := range containersOf(item) {
			c["image"] = cluster.Image(fmt.Sprint(c["image"]))
		}
	}
	return objects, nil
}

func cloudVolumes(cluster nodeconfig.Cluster) []object {
	switch {
	case !cluster.Spec.HasVolumeDriver():
		return nil
	case cluster.Spec.CloudProvider == spec.CloudAWS:
		return ebsDriver(cluster)
	case cluster.Spec.CloudProvider == spec.CloudOpenStack:
		return cinderDriver(cluster)
	}
	return hcloudDriver(cluster)
}

// access comes first: no pod network exists until the agents may read Nodes.
func access() []object {
	return []object{
		clusterRole("slipway:agent", rule("", "nodes")),
		binding("slipway:agent", "slipway:agent", object{"kind": "Group", "apiGroup": rbacGroup, "name": nodeconfig.AgentGroup}),
		binding("slipway:kubelet-api", "system:kubelet-api-admin", object{"kind": "User", "apiGroup": rbacGroup, "name": nodeconfig.KubeletClient}),
	}
}

// CloudConfigSecret names the Secret in kube-system where a cloud's controller and its
// volume driver look for their settings and their credential.
func CloudConfigSecret(cluster spec.ClusterSpec) string { return nodeconfig.CloudSecrets(cluster)[0] }

func cloudConfig(cluster nodeconfig.Cluster) []object {
	if len(cluster.CloudConfig) == 0 {
		return nil
	}
	return []object{secret(CloudConfigSecret(cluster.Spec), cluster.CloudConfig)}
}
