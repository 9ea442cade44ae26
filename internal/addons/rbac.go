package addons

import "strings"

const rbacGroup = "rbac.authorization.k8s.io"

// allow takes its resources and its verbs as words.
func allow(group, resources, verbs string) object {
	return object{"apiGroups": []string{group}, "resources": strings.Fields(resources), "verbs": strings.Fields(verbs)}
}

func rule(group string, resources ...string) object {
	return allow(group, strings.Join(resources, " "), "list watch")
}

func clusterRole(name string, rules ...object) object {
	return resource(rbacGroup+"/v1", "ClusterRole", "", name, object{"rules": rules})
}

func binding(name, role string, subject object) object {
	return resource(rbacGroup+"/v1", "ClusterRoleBinding", "", name, object{
		"roleRef":  object{"apiGroup": rbacGroup, "kind": "ClusterRole", "name": role},
		"subjects": []object{subject},
	})
}

func serviceAccount(name string) object {
	return object{"kind": "ServiceAccount", "namespace": systemNamespace, "name": name}
}

// account returns a service account with rights in the whole cluster.
func account(name string, rules ...object) []object {
	role := "slipway:" + name
	return []object{resource("v1", "ServiceAccount", systemNamespace, name, object{}), clusterRole(role, rules...), binding(role, role, serviceAccount(name))}
}

func namespaceBinding(name, role, account string) object {
	return resource(rbacGroup+"/v1", "RoleBinding", systemNamespace, "slipway:"+name, object{
		"roleRef":  object{"apiGroup": rbacGroup, "kind": "Role", "name": role},
		"subjects": []object{serviceAccount(account)},
	})
}

// namespaceAccess gives a service account rights in kube-system.
func namespaceAccess(account string, rules ...object) []object {
	role := "slipway:" + account
	return []object{resource(rbacGroup+"/v1", "Role", systemNamespace, role, object{"rules": rules}), namespaceBinding(account, role, account)}
}

func leaseRule() object {
	return allow("coordination.k8s.io", "leases", "get list watch create update delete")
}

// leaseAccess lets a service account's pods choose a leader.
func leaseAccess(account string) []object { return namespaceAccess(account, leaseRule()) }
