package addons

import (
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

func only(rule object, names ...string) object {
	rule["resourceNames"] = names
	return rule
}

// cloudControllerAccess gives the unit the rights that deploy/ gives the pod. A test holds the two together.
func cloudControllerAccess(cluster spec.ClusterSpec) []object {
	if !nodeconfig.HasCloudController(cluster) {
		return nil
	}
	const name = nodeconfig.CloudControllerUser
	user := object{"kind": "User", "apiGroup": rbacGroup, "name": name}
	leases := []string{"cloud-controller-manager"}
	if cluster.CloudProvider == spec.CloudHetzner {
		leases = append(leases, "slipway-cloud-controller-robot")
	}
	return []object{
		clusterRole(name,
			allow("", "nodes", "get list watch update patch delete"),
			allow("", "services", "list watch"),
			allow("", "nodes/status services/status", "patch"),
			allow("", "events", "create patch"),
			only(allow("", "namespaces", "get"), systemNamespace)),
		binding(name, name, user),
		resource(rbacGroup+"/v1", "Role", systemNamespace, name, object{"rules": []object{
			only(allow("", "secrets", "get"), nodeconfig.CloudSecrets(cluster)...),
			allow("coordination.k8s.io", "leases", "create"),
			only(allow("coordination.k8s.io", "leases", "get update"), leases...),
		}}),
		resource(rbacGroup+"/v1", "RoleBinding", systemNamespace, name, object{
			"roleRef": object{"apiGroup": rbacGroup, "kind": "Role", "name": name}, "subjects": []object{user},
		}),
	}
}
