package inventory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

// loginRules have no setter: translateHost reads these variables.
var loginRules = []rule{
	{verdict: applied, names: "ip access_ip node_labels node_taints slipway_waive ansible_become " + strings.Join(slices.Concat(
		addressNames, userNames, portNames, keyNames, passwordNames, becomePasswordNames, sshArgumentNames), " ")},

	{names: "ansible_connection", same: []string{"ssh", "smart", "paramiko", "paramiko_ssh", "ansible.builtin.ssh"},
		verdict: refused("Slipway reaches every host over SSH, this machine too; remove it, and give an ansible_host that SSH can log in to")},
	{names: "ansible_become_method", same: []string{"sudo", "ansible.builtin.sudo"}, verdict: refused("Slipway becomes root with sudo only; allow sudo, or log in as root")},
	{names: "ansible_become_user", same: []string{"root"}, verdict: refused("Slipway needs root on each host")},
	{names: "ansible_private_key ansible_ssh_private_key", verdict: refused("Slipway reads keys from files and from the SSH agent; use ansible_private_key_file")},
	{names: "kube_override_hostname", verdict: refused("a node takes its name in the inventory; rename the host there")},
	{names: "ansible_*", verdict: ignored("a setting of Ansible, which Slipway does not use")},
	{names: "slipway_*", verdict: refused("unknown variable; Slipway's own are slipway_waive, slipway_monitoring and slipway_container_registry")},
}

var clusterRules = slices.Concat([]rule{
	mapped("kube_version", "kubernetesVersion").by(setKubernetesVersion),
	mapped("etcd_version", "etcdClusters").of(groupEtcd).by(inSeries("3.6.", setEtcdVersion)),
	mapped("containerd_version", "containerd.version").by(inSeries("2.", into("containerd.version"))),
	mapped("runc_version", "containerd.runc.version").by(inSeries("1.", into("containerd.runc.version"))),
	mapped("additional_sysctl", "sysctlParameters").via(asSysctls),

	mapped("serial", "rollingUpdate.maxUnavailable").by(setSerial),
	mapped("upgrade_node_confirm", "rollingUpdate.confirm"),
	mapped("upgrade_node_post_upgrade_confirm", "rollingUpdate.confirmAfter"),
	{names: "drain_* upgrade_node_*", verdict: ignored("the timing of drains is set with the flags of `rolling-update cluster`")},

	switched("kubeconfig_localhost").of(groupControlPlane),
	{names: "kubeconfig_localhost_ansible_host", verdict: ignored("the kubeconfig holds an address at which Slipway reached the API")},
}, switchGate("kubeconfig_localhost").over(rule{names: "artifacts_dir", verdict: applied}))

// switched is the rule for a switch that only opens gates.
func switched(name string) rule {
	return mapped(name, "").by(whenOn(name, func(*draft) {}))
}

// whenOn returns the setter of a switch.
func whenOn(name string, then func(*draft)) setter {
	return func(d *draft, value any) (_ verdict, err error) {
		if d.on[name], err = asBool(value); !d.on[name] {
			return applied, err
		}
		then(d)
		return verdict{}, nil
	}
}

func asVersion(value any) (string, error) {
	text, err := asText(value)
	if len(text) > 1 && text[0] == 'v' && text[1] != 'v' {
		text = text[1:]
	}
	return text, err
}

func setKubernetesVersion(d *draft, value any) (_ verdict, err error) {
	if d.KubernetesVersion, err = asVersion(value); err != nil {
		return verdict{}, err
	}
	if err := spec.CheckKubernetesVersion(d.KubernetesVersion); err != nil {
		return verdict{status: spec.Refused, reason: err.Error(), final: true}, nil
	}
	return applied, nil
}

// inSeries refuses a version that Slipway cannot run, so that it can be waived for the default.
func inSeries(series string, set setter) setter {
	return func(d *draft, value any) (verdict, error) {
		version, err := asVersion(value)
		if err != nil || !strings.HasPrefix(version, series) {
			return refused("Slipway runs only " + series + "x; choose such a version, or remove the variable to get the default"), err
		}
		return set(d, version)
	}
}

func setEtcdVersion(d *draft, version any) (verdict, error) {
	d.EtcdClusters = []spec.EtcdCluster{{Name: "main", Version: fmt.Sprint(version)}}
	return applied, nil
}

func setSerial(d *draft, value any) (verdict, error) {
	text, err := asText(structured(value))
	switch {
	case err != nil:
		return refused("batches cannot grow; give one count or percentage"), nil
	case text == "0":
		text = "100%" // To Ansible, no batch size means all hosts at once.
	}
	d.RollingUpdate.MaxUnavailable = spec.Share(text)
	return applied, nil
}

func asSysctls(value any) (any, error) {
	items, err := asList(value)
	var lines []any
	for i, item := range items {
		entry, err := asTextMap(item)
		if _, hasValue := entry["value"]; err != nil || entry["name"] == "" || !hasValue || len(entry) != 2 {
			return nil, fmt.Errorf("item %d must have a name and a value only, as in {name: vm.max_map_count, value: 262144}", i+1)
		}
		if strings.Contains(entry["name"], "=") {
			return nil, fmt.Errorf("item %d has = in its name", i+1)
		}
		lines = append(lines, entry["name"]+"="+entry["value"])
	}
	return lines, err
}
