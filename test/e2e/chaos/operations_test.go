//go:build e2e && linux

package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

var versions = []string{"1.32.3", "1.33.4", "1.34.3"}

// operation changes the cluster and checks it, or does nothing if the cluster is not fit for it.
type operation func(*world, *testing.T)

var operations = []operation{(*world).reconfigure, (*world).add, (*world).remove, (*world).upgrade, (*world).backUp, (*world).restore, (*world).rotate}

// backup is one that the run has taken.
type backup struct {
	id      string
	version int
	content moment
}

func (w *world) apply(t *testing.T, hosts []h.Host, more ...string) []string {
	return w.lab.Apply(h.Inventory(t, hosts...), append(more, "-e", fmt.Sprintf(
		"kube_version=v%s kubelet_max_pods=%d event_ttl_duration=%dm local_path_provisioner_enabled=false", versions[w.version], w.maxPods, 60+w.maxPods/2))...)
}

func demo(words ...string) []string { return append(words, "--name", "demo") }

func (w *world) create(t *testing.T) {
	w.version, w.backups = 0, nil
	w.run(t, command{name: "create", arguments: w.apply(t, w.members, "--yes"), lines: 30, faults: 4})
	w.ledger.open(t, w.lab.Machines)
	w.check(t)
}

// reconfigure restarts the kubelets, and every other time the API servers too.
func (w *world) reconfigure(t *testing.T) {
	w.maxPods++
	w.run(t, command{name: "apply", arguments: w.apply(t, w.members, "--yes"), lines: 14, faults: 4})
	w.check(t)
}

func (w *world) add(t *testing.T) {
	free := slices.IndexFunc(w.lab.Machines, func(m *h.Machine) bool {
		return !slices.ContainsFunc(w.members, func(host h.Host) bool { return host.Machine == m })
	})
	if free < 0 {
		return
	}
	w.joined++
	host := h.Host{Name: fmt.Sprint("cp", w.joined), Machine: w.lab.Machines[free], Roles: "ce"}
	if len(w.core()) >= 3 && w.plan.IntN(3) > 0 {
		host.Name, host.Roles = fmt.Sprint("w", w.joined), "w"
	}
	w.members = append(w.members, host)
	w.run(t, command{name: "add", arguments: w.apply(t, w.members, "--yes"), lines: 20, faults: 4})
	w.check(t)
}

func (w *world) core() []h.Host {
	return slices.DeleteFunc(slices.Clone(w.members), func(host h.Host) bool { return host.Roles == "w" })
}

// remove leaves two members of etcd, and one worker.
func (w *world) remove(t *testing.T) {
	cores := len(w.core())
	spare := slices.DeleteFunc(slices.Clone(w.members), func(host h.Host) bool {
		return host.Roles == "w" && len(w.members)-cores < 2 || host.Roles != "w" && cores < 3
	})
	if len(spare) == 0 {
		return
	}
	host := spare[w.plan.IntN(len(spare))]
	rest := slices.DeleteFunc(slices.Clone(w.members), func(other h.Host) bool { return other == host })
	arguments := demo("delete", "instance", host.Name, "--yes")
	if w.plan.IntN(2) == 0 {
		arguments = w.apply(t, rest, "--prune", "--yes")
	}
	w.cutOff = nil
	w.run(t, command{name: "remove", arguments: arguments, lines: 6, faults: 3, done: "has no node called"})
	// One that was out of reach is forgotten and not reset, and the manual says to wipe it.
	if w.members = rest; host.Machine.Run(t, "ls /opt") != "" {
		if !slices.Contains(w.cutOff, host) {
			t.Errorf("%s could be reached all the time, and was not reset", host.Name)
		}
		host.Machine.Power(t, "wipe")
	}
	h.Slipway(t, demo("export", "kubeconfig", "--admin")...).OK(t)
	w.check(t)
}

// upgrade starts over with a new cluster when there is no later version.
func (w *world) upgrade(t *testing.T) {
	if w.version++; w.version < len(versions) {
		w.run(t, command{name: "upgrade", arguments: w.apply(t, w.members, "--yes"), lines: 40, faults: 6})
		w.check(t)
		return
	}
	w.ledger.close()
	w.run(t, command{name: "delete", arguments: demo("delete", "cluster", "--delete-backups", "--yes"), lines: 6, faults: 2, done: "is not found"})
	w.create(t)
}

func (w *world) backUp(t *testing.T) {
	before := w.ledger.now()
	result := w.run(t, command{name: "backup", arguments: demo("create", "backup"), lines: 1, faults: 2})
	content := w.ledger.since(before)
	var listed []struct{ ID string }
	h.Must(t, json.Unmarshal([]byte(h.Slipway(t, demo("get", "backups", "-o", "json")...).OK(t)), &listed))
	h.Contains(t, result.Output(), listed[0].ID)
	w.backups = append(w.backups, backup{id: listed[0].ID, version: w.version, content: content})
	w.check(t)
}

func (w *world) restore(t *testing.T) {
	if w.backups = slices.DeleteFunc(w.backups, func(b backup) bool { return b.version+1 < w.version }); len(w.backups) == 0 {
		w.backUp(t)
	}
	chosen := w.backups[w.plan.IntN(len(w.backups))]
	before := w.ledger.now()
	w.run(t, command{name: "restore", arguments: demo("restore", "cluster", "--backup", chosen.id, "--yes"), lines: 18, faults: 4})
	w.ledger.rewind(t, chosen.content, before)
	w.check(t)
}

func (w *world) rotate(t *testing.T) {
	keys := func() (all []string) {
		for _, host := range w.members {
			all = append(all, strings.Fields(host.Machine.Run(t, "cd /etc/slipway/pki; sha256sum agent.key kubelet.key | cut -c-16"))...)
		}
		return all
	}
	before := keys()
	w.run(t, command{name: "rotate", arguments: demo("rotate", "certificates", "--yes"), lines: 20, faults: 3})
	h.Lacks(t, strings.Join(keys(), " "), before...)
	w.check(t)
}

// check ends the test unless the cluster is healthy, is all that was asked for, and has every write.
func (w *world) check(t *testing.T) {
	t.Helper()
	if result := h.Slipway(t, demo("validate", "cluster", "--wait", h.Patience.String())...); result.Status != 0 {
		t.Fatalf("the cluster is not healthy:\n%s\n%s", result.Stderr, w.diagnose(t))
	}
	h.Must(t, h.Slipway(t, w.apply(t, w.members, "--prune", "--detailed-exitcode")...).Err())

	var nodes, members []string
	for _, host := range w.members {
		nodes = append(nodes, fmt.Sprintf("%s=v%s,%d", host.Name, versions[w.version], w.maxPods))
	}
	for _, host := range w.core() {
		members = append(members, host.Name+"=false")
	}
	sorted := func(words []string) string { return strings.Join(slices.Sorted(slices.Values(words)), " ") }
	const template = `{{range .items}}{{.metadata.name}}={{.status.nodeInfo.kubeletVersion}},{{.status.capacity.pods}}{{if .spec.unschedulable}},cordoned{{end}} {{end}}`
	h.Eventually(t, "the nodes are "+sorted(nodes), func() error {
		if got := h.Kubectl(t, "get", "nodes", "-o", "go-template="+template).Output(); strings.TrimSpace(got) != sorted(nodes) {
			return fmt.Errorf("they are %s", got)
		}
		return nil
	})
	h.Equal(t, "etcd's members, and which are learners",
		w.core()[0].Machine.Run(t, `/opt/slipway/bin/etcdctl member list | awk -F', ' '{print $3 "=" $6}' | LC_ALL=C sort | xargs`), sorted(members))
	w.ledger.verify(t, w.core())
}
