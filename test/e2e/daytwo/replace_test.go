//go:build e2e && linux

package daytwo

import (
	"strconv"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

func TestOnlyControlPlaneIsReplaced(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 4)
	if lab == nil {
		return
	}
	m := lab.Machines
	hosts := []h.Host{{Name: "old", Machine: m[0], Roles: "cew"}, {Name: "a", Machine: m[1], Roles: "ew"}, {Name: "b", Machine: m[2], Roles: "ew"}}
	h.Slipway(t, lab.Apply(h.Inventory(t, hosts...), "--yes")...).OK(t)
	h.Kubectl(t, "create", "configmap", "early").OK(t)

	h.Step(t, "a worker's word about the state is not taken", func(t *testing.T) {
		m[1].Run(t, `cd /var/lib/slipway; cp identity.json kept; sed -i 's/"name":/"stateGeneration": 99, &/' identity.json; echo {} >state.json`)
		h.Slipway(t, lab.Apply(h.Inventory(t, hosts...), "--yes")...).Fails(t, "host a says that it has a newer state")
		m[1].Run(t, "cd /var/lib/slipway; mv kept identity.json")
	})
	m[0].Power(t, "off")
	hosts[0] = h.Host{Name: "new", Machine: m[3], Roles: "cew"}
	h.Slipway(t, lab.Apply(h.Inventory(t, hosts...), "--prune", "--yes")...).OK(t)
	h.Equal(t, "members", etcdMembers(t, m[3]), "a b new")
	h.Equal(t, "nodes", nodeNames(t), "a b new")
	h.Kubectl(t, "get", "configmap", "early").OK(t)
	h.Equal(t, "the backup", backups(t)[0].Kind, "before-removal")
}

func TestHostFromBeforeARestoreReturns(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 2)
	if lab == nil {
		return
	}
	old, fresh := h.Host{Name: "a", Machine: lab.Machines[0], Roles: "cew"}, h.Host{Name: "b", Machine: lab.Machines[1], Roles: "cew"}
	h.Slipway(t, lab.Apply(h.Inventory(t, old), "--yes")...).OK(t)
	demo(t, "create", "backup").OK(t)
	old.Machine.Power(t, "off")

	var seen int64
	for attempt := range 2 {
		demo(t, "restore", "cluster", "--backup", "latest", "-i", h.Inventory(t, fresh), "-u", "root", "--private-key", lab.Key, "--yes").OK(t)
		created := h.Kubectl(t, "create", "configmap", "after", "-o", "jsonpath={.metadata.resourceVersion}").OK(t)
		revision, err := strconv.ParseInt(created, 10, 64)
		if h.Must(t, err); revision < seen+1_000_000 {
			t.Errorf("restore %d went on at revision %d, after %d", attempt, revision, seen)
		}
		seen = revision
	}
	old.Machine.Power(t, "on")
	h.Eventually(t, "the old etcd serves its old data", func() error { return old.Machine.Try(t, "/opt/slipway/bin/etcdctl endpoint health").Err() })
	h.Slipway(t, lab.Apply(h.Inventory(t, old, fresh), "--yes")...).OK(t)
	h.Equal(t, "members", etcdMembers(t, old.Machine), "a b")
	old.Machine.Run(t, "kubectl get configmap after")
	h.Validate(t, "--probe")
}

func TestRestoreAroundFailures(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 4)
	if lab == nil {
		return
	}
	hosts := lab.Hosts(1, 3)
	hosts[1].Roles = "ew"
	h.Slipway(t, lab.Apply(h.Inventory(t, hosts[:3]...), "--yes", "-e", "kube_version=v1.33.4")...).OK(t)
	demo(t, "create", "backup").OK(t)
	demo(t, "delete", "instance", "w2", "--yes").OK(t)
	hosts = []h.Host{hosts[0], hosts[1], hosts[3]}

	// An upgrade that also adds a host fails, and so fails again for the same reason.
	broken := lab.Apply(h.Inventory(t, hosts...), "--yes", "-e", "kube_version=v1.34.3", "-e", `{"kube_kubeadm_apiserver_extra_args": {"no-such-flag": "1"}}`)
	for range 2 {
		h.Slipway(t, broken...).Fails(t, "switched cp1 back")
	}
	h.Contains(t, h.Slipway(t, lab.Apply(h.Inventory(t, hosts...))...).OK(t), "(Kubernetes 1.33.4)")

	hosts[1].Machine.Power(t, "off")
	restore := []string{"restore", "cluster", "--backup", backups(t)[2].ID, "--yes"}
	demo(t, restore...).Fails(t, "--without w1")
	setBack := h.RememberStore(t)
	demo(t, append(restore, "--without", "w1")...).OK(t)
	setBack()
	demo(t, append(restore, "--without", "w1")...).OK(t)
	h.Equal(t, "nodes", nodes(t), "cp1=v1.33.4 w3=v1.33.4")
	h.Equal(t, "members", etcdMembers(t, hosts[0].Machine), "cp1")
	h.Validate(t)
}
