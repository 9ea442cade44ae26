// Package addons renders the objects that every cluster runs, as plain JSON. It
// performs no I/O; an agent on the control plane applies them.
//
// Within Slipway it may import spec, machine, assets, nodeapi and nodeconfig.
package addons

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

type object = map[string]any

// Render returns the add-ons, without a generation. Taints holds each node's, by name.
func Render(cluster nodeconfig.Cluster, taints map[string][]string) (nodeapi.Addons, error) {
	addons := nodeapi.Addons{Format: nodeapi.Format}
	hash := sha256.New()
	network, err := calico(cluster)
	if err != nil {
		return nodeapi.Addons{}, err
	}
	if len(cluster.CloudConfig) > 0 || cluster.Spec.CloudProvider == spec.CloudAWS && len(proxySecret(cluster.Spec)) > 0 {
		// The revision is no secret, and must not help to guess a password.
		hash.Write(cluster.Keys.Encryption[0].Secret)
	}
	for _, item := range slices.Concat(access(), cloudConfig(cluster), cloudControllerAccess(cluster.Spec), network, coreDNS(cluster, taints), nodeLocalDNS(cluster), aws(cluster)) {
		content, err := json.Marshal(item)
		if err != nil {
			return nodeapi.Addons{}, fmt.Errorf("rendering the add-ons: %w", err)
		}
		addons.Objects = append(addons.Objects, content)
		hash.Write(content)
	}
	addons.Revision = hex.EncodeToString(hash.Sum(nil))[:16]
	return addons, nil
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
	data := map[string][]byte{}
	for name, content := range cluster.CloudConfig {
		data[name] = []byte(content)
	}
	return []object{resource("v1", "Secret", "kube-system", CloudConfigSecret(cluster.Spec), object{"type": "Opaque", "data": data})}
}

const managedBy = "app.kubernetes.io/managed-by"

// resource starts an object. Only an object with that label is ever pruned.
func resource(apiVersion, kind, namespace, name string, body object) object {
	metadata := object{"name": name, "labels": object{managedBy: "slipway"}}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	body["apiVersion"], body["kind"], body["metadata"] = apiVersion, kind, metadata
	return body
}
